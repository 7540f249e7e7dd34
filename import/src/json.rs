//! JSON values one after another, as in JSON Lines, or in one list.

use serde::Deserialize;
use serde_json::value::RawValue;

/// Visits each value. An error names the line on which its value begins.
pub(crate) fn each<'a>(
    text: &'a [u8],
    mut visit: impl FnMut(&'a RawValue) -> Result<(), String>,
) -> Result<(), String> {
    let mut located = |value: &'a RawValue| {
        visit(value).map_err(|problem| {
            let before = &text[..value.get().as_ptr().addr() - text.as_ptr().addr()];
            format!("line {}: {problem}", before.iter().filter(|it| **it == b'\n').count() + 1)
        })
    };
    let invalid = |error: serde_json::Error| format!("it is not valid JSON: {error}");
    for value in serde_json::Deserializer::from_slice(text).into_iter::<&RawValue>() {
        match value.map_err(invalid)? {
            list if list.get().starts_with('[') => {
                let values: Vec<_> = serde_json::from_str(list.get()).map_err(invalid)?;
                values.into_iter().try_for_each(&mut located)?;
            }
            value => located(value)?,
        }
    }
    Ok(())
}

/// One of [`each`]'s values as an object of this type.
pub(crate) fn object<'a, T: Deserialize<'a>>(value: &'a RawValue) -> Result<T, String> {
    if !value.get().starts_with('{') {
        return Err("it is not a JSON object".into());
    }
    serde_json::from_str(value.get()).map_err(|error| {
        let place = format!(" at line {} column {}", error.line(), error.column());
        error.to_string().replace(&place, "").chars().take(200).collect()
    })
}
