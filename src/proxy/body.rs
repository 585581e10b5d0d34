//! Reads a request's body whole, within the limits, and decompresses it.

use std::io::{self, Read};

use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, EXPECT};
use http::{HeaderMap, Version};
use pingora::protocols::http::{ServerSession, v1::common::header_value_content_length};
use tolmach_filters::{Error, ErrorKind, Upload};

use super::blocking::blocking;
use crate::attempts::Fault;
use crate::config::Config;
use crate::gateway::{PEAK, Reservation};

/// How much is read before other connections get a turn, or decoded before the limits are checked.
const STEP: usize = 512 << 10;

pub async fn read(
    client: &mut ServerSession,
    config: &Config,
    mut memory: Reservation,
    on_progress: impl Fn(),
) -> Result<Body, Fault> {
    let limit = config.limits.request_body;
    let headers = &client.req_header().headers;
    let encoding = Encoding::of(headers)?;
    let declared = header_value_content_length(headers.get(CONTENT_LENGTH)).unwrap_or(0);
    make_room(declared, limit, &mut memory)?;
    // Only what arrives is held, or a few stalled uploads would turn everyone else away.
    memory.set(0);
    invite(client).await?;

    let mut bytes = Vec::with_capacity(declared);
    // Pingora's own read timeout covers HTTP/1 only.
    client.set_read_timeout(None);
    while !client.is_body_done() {
        on_progress();
        let chunk = pingora_timeout::timeout(config.timeouts.client_read, client.read_request_body()).await;
        let Some(chunk) = chunk.map_err(|_| stalled(config))?.map_err(unreadable)? else { break };
        make_room(bytes.len() + chunk.len(), limit, &mut memory)?;
        bytes.extend_from_slice(&chunk);
        if bytes.len() % STEP < chunk.len() {
            tokio::task::yield_now().await;
        }
    }
    match encoding {
        None => Ok(Body { bytes, upload: None, memory }),
        Some(encoding) => Ok(blocking(move || encoding.decode(&bytes, limit, memory)).await??),
    }
}

pub struct Body {
    /// Of a form, only its settings.
    pub bytes: Vec<u8>,
    pub upload: Option<Upload>,
    pub memory: Reservation,
}

impl Body {
    /// Reads it as `multipart/form-data`.
    pub async fn into_form(self, headers: HeaderMap) -> Result<Self, Error> {
        let Self { bytes, memory, .. } = self;
        let upload = blocking(move || Upload::parse(&headers, bytes)).await??;
        Ok(Self { bytes: upload.settings(), upload: Some(upload), memory })
    }
}

/// The client sends no body until it is invited to.
pub fn awaits_invitation(client: &ServerSession) -> bool {
    let request = client.req_header();
    request.version == Version::HTTP_11
        && request.headers.get(EXPECT).is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"100-continue"))
        && client.response_written().is_none()
}

async fn invite(client: &mut ServerSession) -> pingora::Result<()> {
    if awaits_invitation(client) {
        // Otherwise Pingora takes this for an early reply and gives up keep-alive.
        client.set_close_on_response_before_downstream_finish(false);
        client.write_continue_response().await?;
        client.set_close_on_response_before_downstream_finish(true);
    }
    Ok(())
}

fn make_room(size: usize, limit: usize, memory: &mut Reservation) -> Result<(), Error> {
    if size > limit {
        let message = format!("the request body is over the limit of {limit} bytes (limits.request_body)");
        return Err(Error::new(ErrorKind::TooLarge, message));
    }
    memory.grow_to(size.saturating_mul(PEAK))
}

fn stalled(config: &Config) -> Error {
    let message =
        format!("the request body stopped arriving for {:?} (timeouts.client_read)", config.timeouts.client_read);
    Error::new(ErrorKind::InvalidRequest, message).with_status(408)
}

fn unreadable(error: Box<pingora::Error>) -> Fault {
    match error.etype() {
        pingora::ConnectionClosed | pingora::ReadError | pingora::H2Error => error.into(),
        _ => Error::new(ErrorKind::InvalidRequest, "the request body's chunked encoding is broken").into(),
    }
}

#[derive(Clone, Copy, Debug)]
enum Encoding {
    Gzip,
    Zstd,
}

impl Encoding {
    fn of(headers: &HeaderMap) -> Result<Option<Self>, Error> {
        let Some(value) = headers.get(CONTENT_ENCODING) else { return Ok(None) };
        match value.as_bytes().trim_ascii().to_ascii_lowercase().as_slice() {
            b"" | b"identity" => Ok(None),
            b"gzip" | b"x-gzip" => Ok(Some(Self::Gzip)),
            b"zstd" => Ok(Some(Self::Zstd)),
            _ => Err(Error::new(ErrorKind::InvalidRequest, "Content-Encoding must be gzip, zstd or identity")
                .with_status(415)),
        }
    }

    fn decode(self, encoded: &[u8], limit: usize, mut memory: Reservation) -> Result<Body, Error> {
        let corrupt = |error: io::Error| {
            Error::new(ErrorKind::InvalidRequest, format!("the body does not match its Content-Encoding: {error}"))
        };
        let mut decoder: Box<dyn Read> = match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(encoded)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(encoded).map_err(corrupt)?),
        };
        let mut bytes = Vec::new();
        while decoder.by_ref().take(STEP as u64).read_to_end(&mut bytes).map_err(corrupt)? > 0 {
            make_room(bytes.len(), limit, &mut memory)?;
        }
        Ok(Body { bytes, upload: None, memory })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gateway::Memory;

    fn encoded(plain: &[u8]) -> [(Encoding, Vec<u8>); 2] {
        let mut gzip = Vec::new();
        flate2::read::GzEncoder::new(plain, flate2::Compression::fast()).read_to_end(&mut gzip).unwrap();
        [(Encoding::Gzip, gzip), (Encoding::Zstd, zstd::encode_all(plain, 1).unwrap())]
    }

    fn decode(encoding: Encoding, bytes: &[u8], limit: usize) -> Result<Vec<u8>, ErrorKind> {
        let memory = Memory::default().reservation(usize::MAX, None);
        encoding.decode(bytes, limit, memory).map(|body| body.bytes).map_err(|error| error.kind())
    }

    #[test]
    fn the_limit_applies_to_the_decoded_size() {
        let plain = vec![b' '; 2 * STEP + 1];
        for (encoding, bytes) in encoded(&plain) {
            assert!(decode(encoding, &bytes, plain.len()).is_ok_and(|decoded| decoded == plain));
            assert_eq!(decode(encoding, &bytes, plain.len() - 1).err(), Some(ErrorKind::TooLarge));
        }
    }

    #[test]
    fn a_cut_off_body_is_refused() {
        for (encoding, bytes) in encoded(b"{\"model\":\"echo\"}") {
            assert_eq!(decode(encoding, &bytes[..bytes.len() - 3], STEP), Err(ErrorKind::InvalidRequest));
        }
    }
}
