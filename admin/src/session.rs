//! A browser's login: a cookie that the token signs, so that no replica has to store it.

use axum::http::HeaderMap;
use axum::http::header::COOKIE;
use hmac::{Hmac, KeyInit, Mac};
use holdgate_config::{KeyDigest, SESSION_COOKIE};
use jiff::Timestamp;
use sha2::Sha256;

const LIFETIME_SECONDS: i64 = 7 * 86_400;
/// The cookie's attributes. `SameSite` is `Lax`, so that a link in a chat opens the page. Changes
/// need the CSRF token as well.
const ATTRIBUTES: &str = "Path=/; HttpOnly; SameSite=Lax";

#[derive(Clone, Copy)]
pub(crate) struct Session {
    token: KeyDigest,
    expires: i64,
}

fn is_a_login(cookie_name: &str) -> bool {
    let port = cookie_name.strip_prefix(SESSION_COOKIE);
    port.is_some_and(|port| port.bytes().all(|byte| byte == b'_' || byte.is_ascii_digit()))
}

impl Session {
    pub(crate) fn begin(token: KeyDigest, now: Timestamp) -> Self {
        Self { token, expires: now.as_second() + LIFETIME_SECONDS }
    }

    /// Finds an unexpired session among the cookies that `token` signed.
    pub(crate) fn resume(headers: &HeaderMap, token: KeyDigest, now: Timestamp) -> Option<Self> {
        Self::signed_by(headers, token).map(|(_, it)| it).find(|it| it.expires > now.as_second())
    }

    /// The sessions that `token` signed, each with its cookie's name.
    fn signed_by(headers: &HeaderMap, token: KeyDigest) -> impl Iterator<Item = (&str, Self)> {
        let lines = headers.get_all(COOKIE).into_iter();
        let cookies = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        cookies.filter_map(move |cookie| {
            let (name, value) = str::from_utf8(cookie).ok()?.trim().split_once('=')?;
            let (expires, signature) = value.split_once('.').filter(|_| is_a_login(name))?;
            let session = Self { token, expires: expires.parse().ok()? };
            session.has_signed("session", signature.as_bytes()).then_some((name, session))
        })
    }

    /// The `Set-Cookie` value for this session. A browser sends a host's cookies to all of its
    /// ports, so the name holds the port of `host`. Otherwise a login to one holdgate would replace
    /// the login to another on the same machine.
    pub(crate) fn cookie(self, host: Option<&str>, is_https: bool) -> String {
        let (signature, secure) = (self.sign("session"), if is_https { "; Secure" } else { "" });
        let port = host.and_then(|host| host.rsplit_once(':')?.1.parse::<u16>().ok());
        let name = port.map_or(SESSION_COOKIE.into(), |port| format!("{SESSION_COOKIE}_{port}"));
        let value = format!("{}.{signature}", self.expires);
        format!("{name}={value}; Max-Age={LIFETIME_SECONDS}; {ATTRIBUTES}{secure}")
    }

    /// The `Set-Cookie` values that remove the cookies that `token` signed, and no other
    /// holdgate's.
    pub(crate) fn ending_cookies(
        headers: &HeaderMap,
        token: KeyDigest,
    ) -> impl Iterator<Item = String> {
        Self::signed_by(headers, token).map(|(name, _)| format!("{name}=; Max-Age=0; {ATTRIBUTES}"))
    }

    pub(crate) fn csrf_token(self) -> String {
        self.sign("csrf")
    }

    pub(crate) fn has_csrf_token(self, presented: &[u8]) -> bool {
        self.has_signed("csrf", presented)
    }

    fn mac(self, purpose: &str) -> Option<Hmac<Sha256>> {
        let mac = Hmac::<Sha256>::new_from_slice(self.token.as_bytes()).ok()?;
        Some(mac.chain_update(format!("holdgate/{purpose}/{}", self.expires)))
    }

    fn sign(self, purpose: &str) -> String {
        self.mac(purpose).map(|mac| hex::encode(mac.finalize().into_bytes())).unwrap_or_default()
    }

    fn has_signed(self, purpose: &str, signature: &[u8]) -> bool {
        let both = self.mac(purpose).zip(hex::decode(signature).ok());
        both.is_some_and(|(mac, signature)| mac.verify_slice(&signature).is_ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_holds_for_its_own_token_and_lifetime_only() {
        let (token, at) = (KeyDigest::of("one"), |second| Timestamp::from_second(second).unwrap());
        let cookie = Session::begin(token, at(0)).cookie(Some("localhost:4001"), false);
        let prolonged = cookie.replacen("=604800.", "=9604800.", 1);
        for (case, cookie, token, second, holds) in [
            ("fresh", &cookie, token, LIFETIME_SECONDS - 1, true),
            ("expired", &cookie, token, LIFETIME_SECONDS, false),
            ("prolonged", &prolonged, token, 0, false),
            ("another token", &cookie, KeyDigest::of("two"), 0, false),
        ] {
            let line = format!("theme=dark; {cookie}").parse().unwrap();
            let headers = HeaderMap::from_iter([(COOKIE, line)]);
            assert_eq!(Session::resume(&headers, token, at(second)).is_some(), holds, "{case}");
        }
    }
}
