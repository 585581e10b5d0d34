//! Where a request stands in its caller's trace, by W3C Trace Context, and whether it is sampled.

use http::{HeaderValue, Method, request::Parts};
use tolmach_filters::Description;

use super::id::random;

const MAX_TRACE_STATE: usize = 512;

/// What a sampled request's spans need beside its record.
pub struct Trace {
    pub id: u128,
    pub(super) parent: Option<u64>,
    pub(super) state: Option<HeaderValue>,
    pub(super) method: Method,
    /// The operator has asked for prompts and replies in spans.
    pub has_content: bool,
    /// `None` until the request has been read.
    pub description: Option<Box<Description>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Sampler {
    pub follows_parent: bool,
    /// Of the traces that no parent decides.
    pub ratio: f64,
}

#[derive(Debug, PartialEq)]
struct Parent {
    trace: u128,
    span: u64,
    is_sampled: bool,
}

impl Trace {
    pub(super) fn begin(request: &Parts, sampler: Sampler, has_content: bool) -> Option<Box<Self>> {
        let parent = request.headers.get("traceparent").and_then(|value| Parent::parse(value.to_str().ok()?));
        let id = parent.as_ref().map_or_else(|| u128::from(random()) << 64 | u128::from(random()), |it| it.trace);
        if !sampler.takes(id, parent.as_ref()) {
            return None;
        }
        let state = parent.as_ref().and_then(|_| request.headers.get("tracestate"));
        Some(Box::new(Self {
            id,
            parent: parent.map(|parent| parent.span),
            state: state.filter(|state| state.len() <= MAX_TRACE_STATE).cloned(),
            method: request.method.clone(),
            has_content,
            description: None,
        }))
    }
}

impl Sampler {
    fn takes(self, trace: u128, parent: Option<&Parent>) -> bool {
        // Only the last seven bytes of an id are sure to be random.
        const RANDOM: u64 = 1 << 56;
        match parent {
            Some(parent) if self.follows_parent => parent.is_sampled,
            _ => trace as u64 % RANDOM >= ((1.0 - self.ratio) * RANDOM as f64) as u64,
        }
    }
}

impl Parent {
    fn parse(header: &str) -> Option<Self> {
        let mut fields = header.trim().split('-');
        let mut next = |digits: usize| {
            let is_hex = |field: &&str| field.len() == digits && field.bytes().all(|byte| byte.is_ascii_hexdigit());
            u128::from_str_radix(fields.next().filter(is_hex)?, 16).ok()
        };
        let (version, trace, span, flags) = (next(2)?, next(32)?, next(16)? as u64, next(2)?);
        // A later version may add fields.
        let is_known = version != 0xff && (version > 0 || fields.next().is_none());
        (is_known && trace != 0 && span != 0).then_some(Self { trace, span, is_sampled: flags & 1 == 1 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRACE: &str = "5e1f3c9a7b2d4e6f8a0b1c2d3e4f5a6b";

    #[test]
    fn only_a_well_formed_traceparent_names_a_parent() {
        let parent = Parent { trace: 0x5e1f3c9a7b2d4e6f8a0b1c2d3e4f5a6b, span: 0x1a, is_sampled: true };
        for sound in ["00-T-000000000000001a-01", "00-T-000000000000001A-03", "01-T-000000000000001a-01-more"] {
            assert_eq!(Parent::parse(&sound.replace('T', TRACE)).as_ref(), Some(&parent));
        }
        for broken in [
            "",
            "00-T-000000000000001a",
            "00-T-0000000000000000-01",
            "00-T-+00000000000001a-01",
            "00-T0-000000000000001a-01",
            "00-T-000000000000001a-01-more",
            "ff-T-000000000000001a-01",
            "00-00000000000000000000000000000000-000000000000001a-01",
        ] {
            assert_eq!(Parent::parse(&broken.replace('T', TRACE)), None, "{broken}");
        }
    }

    #[test]
    fn a_ratio_takes_that_share_of_traces() {
        let taken = |ratio| {
            let (sampler, mut ids) = (Sampler { follows_parent: true, ratio }, fastrand::Rng::with_seed(1));
            (0..10_000).filter(|_| sampler.takes(ids.u128(..), None)).count()
        };
        assert_eq!((taken(0.0), taken(1.0)), (0, 10_000));
        assert!((900..1100).contains(&taken(0.1)));
    }
}
