//! Runs the program so that signals and exit statuses work as if it had been started alone.

use std::ffi::c_int;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, ExitStatus};
use std::{io, mem, ptr};

use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::siginfo::Origin;

const PASSED_ON: [c_int; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];

/// Only the program's exit ends the wait: it may need the proxy while it handles a signal.
pub fn supervise(command: &mut Command) -> io::Result<ExitStatus> {
    let watched = PASSED_ON.into_iter().filter(|&signal| !is_ignored(signal));
    let mut signals = SignalsInfo::<WithOrigin>::new(watched.chain([SIGCHLD]))?;
    let mut child = command.spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        for origin in signals.wait().filter(is_news_to_the_child) {
            // SAFETY: `kill` touches no memory. The child has not been reaped, so the id is still its own.
            unsafe { libc::kill(child.id().cast_signed(), origin.signal) };
        }
    }
}

/// Under `nohup` the program must inherit the ignored signal, and a handler of ours would undo that.
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut current: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}

/// The terminal sends Ctrl-C and Ctrl-\ to the child itself, and a second one would make many programs quit.
fn is_news_to_the_child(origin: &Origin) -> bool {
    match origin.signal {
        SIGCHLD => false,
        SIGINT | SIGQUIT => origin.process.is_some(),
        _ => true,
    }
}

/// The program's own code, or 128 plus the signal that ended it, as a shell reports it.
pub fn exit_code(status: ExitStatus) -> ExitCode {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}

/// A shell's codes for a program that is missing, and for one that cannot be started.
pub fn failure_code(error: &io::Error) -> ExitCode {
    ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
}
