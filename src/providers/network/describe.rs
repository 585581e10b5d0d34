//! What went wrong with a connection, in words for the client and the log.

use pingora::ErrorType;

use super::TOO_LARGE;

/// Another try would fail in the same way.
pub fn is_lasting(error: &pingora::Error) -> bool {
    let is_handshake = matches!(error.etype(), ErrorType::TLSHandshakeFailure | ErrorType::InvalidCert);
    *error.etype() == TOO_LARGE || (is_handshake && describe(error).contains("certificate"))
}

/// Pingora's own text can quote the bytes that it read, so little of it is used.
pub fn describe(error: &pingora::Error) -> String {
    let mut chain = std::iter::successors(Some(error), |error| {
        error.cause.as_ref()?.downcast_ref::<pingora::BError>().map(|e| &**e)
    });
    let context = chain.by_ref().filter_map(|error| error.context.as_ref()).last().map_or("", |text| text.as_str());
    match error.etype() {
        ErrorType::ConnectError => format!("cannot connect: {context}"),
        ErrorType::ConnectTimedout | ErrorType::TLSHandshakeTimedout => "cannot connect: timed out".to_owned(),
        ErrorType::TLSHandshakeFailure | ErrorType::InvalidCert if context.contains("UnknownIssuer") => {
            "its TLS certificate is not from a trusted authority; for a private one, set `ca_file`".to_owned()
        }
        ErrorType::TLSHandshakeFailure if context.contains("InvalidContentType") => {
            "it did not answer the TLS handshake in TLS; for a plain server, start its URL with http://".to_owned()
        }
        ErrorType::TLSHandshakeFailure | ErrorType::InvalidCert => {
            format!("the TLS handshake failed: {context}")
        }
        ErrorType::ReadTimedout | ErrorType::WriteTimedout => "timed out".to_owned(),
        ErrorType::ConnectionClosed => "the connection closed before the reply was complete".to_owned(),
        ErrorType::ReadError | ErrorType::WriteError => "the connection was reset".to_owned(),
        ErrorType::InvalidHTTPHeader => "the reply is not valid HTTP; check the URL's scheme and port".to_owned(),
        kind if *kind == TOO_LARGE => "the reply is too large".to_owned(),
        kind => format!("the connection failed ({})", kind.as_str()),
    }
}
