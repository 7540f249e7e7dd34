//! Keeps web pages away from a listener that asks for no key.

use std::net::IpAddr;

use http::header::{HOST, HeaderName, ORIGIN};
use http::request::Parts;

/// The start of the name of each cookie that holds a dashboard's login.
pub const SESSION_COOKIE: &str = "holdgate_session";

const SEC_FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");

/// Checks one of `server.allowed_origins`, and writes it as a browser does.
pub(crate) fn origin(text: &str, has_keys: bool) -> Result<String, String> {
    let origin = text.trim().trim_end_matches('/').to_ascii_lowercase();
    let is_a_host = |host: &str| !host.is_empty() && !host.contains(['/', '?', '#', '@', '*', ' ']);
    match origin.split_once("://") {
        None if origin == "*" && has_keys => Ok(origin),
        None if origin == "*" => {
            Err("with `*` any web page could spend through holdgate; add a `[keys.NAME]` table"
                .into())
        }
        Some((scheme, host)) if is_a_host(host) => {
            let usual_port = if scheme == "https" { ":443" } else { ":80" };
            Ok(origin.strip_suffix(usual_port).unwrap_or(&origin).into())
        }
        _ => Err(format!(
            "`{text}` is no origin; write one such as https://app.example.com, with no path"
        )),
    }
}

/// Whether a browser sent this for a page of another site. With `is_loopback`, so does a `Host`
/// that is no name for this machine, as a page can point its own name at 127.0.0.1.
pub fn comes_from_a_web_page(request: &Parts, is_loopback: bool) -> bool {
    let host = host_of(request);
    let is_foreign = |origin: &str| origin.split_once("://").map(|(_, rest)| rest) != host;
    let is_cross_site =
        request.headers.get(SEC_FETCH_SITE).is_some_and(|site| site == "cross-site");
    is_cross_site
        || header(request, ORIGIN).is_some_and(is_foreign)
        || (is_loopback && host.is_some_and(|host| !names_this_machine(host)))
}

pub fn names_another_machine(request: &Parts) -> bool {
    host_of(request).is_some_and(|host| !names_this_machine(host))
}

/// The host that the request is addressed to, with its port.
pub fn host_of(request: &Parts) -> Option<&str> {
    header(request, HOST).or(request.uri.authority().map(|authority| authority.as_str()))
}

fn header(request: &Parts, name: HeaderName) -> Option<&str> {
    request.headers.get(name).map(|value| value.to_str().unwrap_or("?"))
}

fn names_this_machine(authority: &str) -> bool {
    let is_a_port = |port: &str| port.bytes().all(|byte| byte.is_ascii_digit());
    // Nearly every request names this address, so it is recognised without parsing.
    if authority.strip_prefix("127.0.0.1:").is_some_and(is_a_port) {
        return true;
    }
    let has_port = |(_, port): &(&str, &str)| is_a_port(port);
    let host = authority.rsplit_once(':').filter(has_port).map_or(authority, |(host, _)| host);
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.is_loopback(),
        Err(_) => {
            host.rsplit('.').next().is_some_and(|last| last.eq_ignore_ascii_case("localhost"))
        }
    }
}
