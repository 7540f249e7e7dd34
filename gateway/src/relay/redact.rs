//! Keeps a provider's key from a client, even where the provider's error repeats it.

use bytes::Bytes;
use holdgate_config::Provider;
use memchr::memmem;
use secrecy::ExposeSecret;

pub(crate) fn shows_a_secret(bytes: &[u8], provider: &Provider) -> bool {
    provider
        .secrets
        .iter()
        .any(|secret| memmem::find(bytes, secret.expose_secret().as_bytes()).is_some())
}

pub(super) fn redacted(bytes: Bytes, provider: &Provider) -> Bytes {
    if !shows_a_secret(&bytes, provider) {
        return bytes;
    }
    let mut clean = bytes.to_vec();
    for secret in provider.secrets.iter().map(ExposeSecret::expose_secret) {
        memmem::find_iter(&bytes, secret).for_each(|at| clean[at..at + secret.len()].fill(b'*'));
    }
    clean.into()
}
