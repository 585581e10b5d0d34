//! Anthropic's cache marker, which Chat clients and servers have borrowed.

use crate::Error;
use crate::conversation::{Extras, Ttl};
use crate::json::{Json, WriteJson};

/// The key, and the scope of the marker's own extras.
pub(crate) const KEY: &str = "cache_control";

/// Reads the marker on `holder`.
pub(crate) fn read<'a>(holder: Json<'a>, extras: &mut Extras<'a>) -> Result<Option<Ttl>, Error> {
    holder.optional(KEY, |marker| {
        let ttl = match marker.object()?.get("ttl").word() {
            "5m" => Ttl::FiveMinutes,
            "1h" => Ttl::OneHour,
            _ => Ttl::Default,
        };
        let ttl_is_read = ttl != Ttl::Default || !marker.has("ttl");
        extras.gather(KEY, marker, if ttl_is_read { &["type", "ttl"] } else { &["type"] });
        Ok(ttl)
    })
}

/// Writes a block's or a tool's marker, and then its other extras.
pub(crate) fn write_with_extras(marker: Option<Ttl>, extras: &Extras<'_>, out: &mut Vec<u8>) {
    if let Some(ttl) = marker {
        out.key(KEY).object(|out| {
            out.key("type").word("ephemeral");
            out.optional("ttl", ttl_name(ttl), Vec::word);
            extras.write(KEY, out);
        });
    }
    extras.write("", out);
}

pub(crate) fn ttl_name(ttl: Ttl) -> Option<&'static str> {
    match ttl {
        Ttl::Default => None,
        Ttl::FiveMinutes => Some("5m"),
        Ttl::OneHour => Some("1h"),
    }
}
