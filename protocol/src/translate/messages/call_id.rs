//! Tool calls' ids as a client of Messages gets them. It may later send them to Anthropic, which
//! takes only letters, digits, `_` and `-`, while the provider that made them wants its own back.

use std::borrow::Cow;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

const ENCODED: &str = "toolu_b64_";

pub(super) fn encoded(id: &str) -> Cow<'_, str> {
    match id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)) {
        true => id.into(),
        false => format!("{ENCODED}{}", BASE64_URL_SAFE_NO_PAD.encode(id)).into(),
    }
}

pub(super) fn decoded(id: Cow<'_, str>) -> Cow<'_, str> {
    let bytes = id.strip_prefix(ENCODED).and_then(|rest| BASE64_URL_SAFE_NO_PAD.decode(rest).ok());
    bytes.and_then(|bytes| String::from_utf8(bytes).ok()).map_or(id, Cow::from)
}
