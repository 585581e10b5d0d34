//! Checks AWS Signature Version 4 from its specification, with none of the code that the proxy signs with.

use http::request::Parts;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ring::{digest, hmac};

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b'/');

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signed {
    pub key_id: String,
    pub region: String,
    pub service: String,
    pub session_token: Option<String>,
}

/// The secret that the stand-in expects with an access key id.
pub fn aws_secret_of(key_id: &str) -> String {
    format!("secret-of-{key_id}")
}

/// `Ok(None)` if the request has no signature. An error says what AWS would.
pub(super) fn verify(head: &Parts, body: &[u8], secret_of: fn(&str) -> String) -> Result<Option<Signed>, String> {
    let header = |name: &str| {
        let values = head.headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        let values = Vec::from_iter(values.map(|value| Vec::from_iter(value.split_whitespace()).join(" ")));
        let authority = head.uri.authority().filter(|_| name == "host").map(ToString::to_string);
        (!values.is_empty()).then(|| values.join(",")).or(authority)
    };
    let Some(authorization) = header("authorization").filter(|value| value.starts_with(ALGORITHM)) else {
        return Ok(None);
    };
    let field = |name: &str| {
        let value = authorization.split([' ', ',']).find_map(|field| field.strip_prefix(name));
        value.ok_or(format!("The authorization header has no {name}"))
    };
    let (key_id, scope) = field("Credential=")?.split_once('/').ok_or("The credential has no scope")?;
    let [day, region, service, "aws4_request"] = Vec::from_iter(scope.split('/'))[..] else {
        return Err(format!("The scope {scope} is malformed"));
    };
    let time = header("x-amz-date").filter(|time| time.starts_with(day)).ok_or("The date is not the scope's")?;

    let names = field("SignedHeaders=")?;
    let amazons = head.headers.keys().map(|name| name.as_str()).filter(|name| name.starts_with("x-amz-"));
    if let Some(name) = amazons.chain(["host"]).find(|name| !names.split(';').any(|signed| signed == *name)) {
        return Err(format!("{name} must be signed"));
    }
    let mut headers = String::new();
    for name in names.split(';') {
        headers += &format!("{name}:{}\n", header(name).ok_or(format!("{name} is signed but absent"))?);
    }
    let mut query = Vec::from_iter(head.uri.query().unwrap_or_default().split('&'));
    query.sort_unstable();
    // The path is encoded on the wire already, and is encoded once more here.
    let path = utf8_percent_encode(head.uri.path(), ESCAPED_IN_PATHS);
    let canonical = format!("{}\n{path}\n{}\n{headers}\n{names}\n{}", head.method, query.join("&"), sha256(body));

    let to_sign = format!("{ALGORITHM}\n{time}\n{scope}\n{}", sha256(canonical.as_bytes()));
    let first_key = format!("AWS4{}", secret_of(key_id)).into_bytes();
    let signature = scope.split('/').chain([to_sign.as_str()]).fold(first_key, |key, text| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
    });
    if hex::encode(signature) != field("Signature=")? {
        return Err(format!(
            "The request signature we calculated does not match the signature you provided.\n\n\
             The Canonical String for this request should have been\n'{canonical}'"
        ));
    }
    let session_token = header("x-amz-security-token");
    Ok(Some(Signed { key_id: key_id.into(), region: region.into(), service: service.into(), session_token }))
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The signature was computed with botocore.
    fn signed_by_botocore(path: &str) -> Parts {
        let authorization = "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20260101/us-east-1/bedrock/aws4_request, \
            SignedHeaders=content-type;host;x-amz-date, \
            Signature=a475b40d2350d7335bcf172228276472fe5d93514b9b332379fff6d19c6aad08";
        let request = http::Request::post(path)
            .header("host", "bedrock-runtime.us-east-1.amazonaws.com")
            .header("content-type", "application/json")
            .header("x-amz-date", "20260101T000000Z")
            .header("authorization", authorization);
        request.body(()).unwrap().into_parts().0
    }

    #[test]
    fn accepts_botocores_signature_and_nothing_near_it() {
        let head = signed_by_botocore("/model/us.amazon.nova-pro-v1%3A0/invoke");
        let secret = |_: &str| "secret".to_owned();
        assert_eq!(verify(&head, b"{}", secret).unwrap().unwrap().region, "us-east-1");
        assert!(verify(&head, b"{ }", secret).is_err());
        assert!(verify(&head, b"{}", aws_secret_of).is_err());
        assert!(verify(&signed_by_botocore("/model/us.amazon.nova-pro-v1:0/invoke"), b"{}", secret).is_err());
    }
}
