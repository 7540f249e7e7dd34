//! Keeps a provider's key from a client, even where the provider's error repeats it.

use holdgate_config::Provider;
use memchr::memmem;
use secrecy::ExposeSecret;

pub(crate) fn shows_a_secret(bytes: &[u8], provider: &Provider) -> bool {
    let mut secrets = provider.secrets.iter().map(|it| it.expose_secret().as_bytes());
    // Most headers are shorter than any key, which is quicker to see than to prepare a search.
    secrets.any(|secret| bytes.len() >= secret.len() && memmem::find(bytes, secret).is_some())
}

/// Overwrites each secret with as many asterisks, so that no length or offset changes.
pub(crate) fn redact(bytes: &mut [u8], provider: &Provider) {
    let secrets = provider.secrets.iter().map(ExposeSecret::expose_secret);
    let places = secrets.flat_map(|it| memmem::find_iter(bytes, it).map(|at| at..at + it.len()));
    // All are found before any is overwritten, as two secrets may overlap.
    for place in places.collect::<Vec<_>>() {
        bytes[place].fill(b'*');
    }
}

pub(crate) fn longest_secret(provider: &Provider) -> usize {
    provider.secrets.iter().map(|secret| secret.expose_secret().len()).max().unwrap_or(0)
}
