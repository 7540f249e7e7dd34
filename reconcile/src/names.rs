//! One spelling for a model, however a bill or a request names it.

/// Gives `claude-sonnet-5-5` for `Claude Sonnet 5.5`, `claude-sonnet-5-5-20261001` and
/// `claude-5.5-sonnet` alike. Dates are left out, since a request names an alias and the bill names
/// the snapshot that served it.
pub(crate) fn model_key(name: &str) -> String {
    let name = name.trim().to_lowercase();
    // OpenRouter puts the maker in front of a name, and a variant such as `:nitro` after it.
    let name = match name.split_once('/') {
        Some((_, model)) => model.split(':').next().unwrap_or(model),
        None => &name,
    };
    let parts: Vec<_> =
        name.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty()).collect();
    let is_number = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let has_digits = |part: &str, count| part.len() == count && is_number(part);
    let (mut kept, mut rest) = (Vec::new(), &parts[..]);
    loop {
        rest = match rest {
            [year, month, day, rest @ ..]
                if has_digits(year, 4) && has_digits(month, 2) && has_digits(day, 2) =>
            {
                rest
            }
            [date, rest @ ..] if has_digits(date, 8) && date.starts_with("20") => rest,
            // These are snapshots too, as in `gpt-3.5-turbo-0125` and `text-embedding-ada-002-v2`.
            [day] if has_digits(day, 4) && kept.first() == Some(&"gpt") => &[],
            ["v2"] if kept.ends_with(&["ada", "002"]) => &[],
            ["latest"] => &[],
            [part, rest @ ..] => {
                kept.push(*part);
                rest
            }
            [] => break,
        };
    }
    if kept.first() == Some(&"claude") {
        // Anthropic has put the version both before and after the family's name.
        kept.sort_by_key(|part| is_number(part));
        kept.pop_if(|minor| *minor == "0");
    }
    kept.join("-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bill_s_name_and_a_request_s_meet_and_other_models_stay_apart() {
        for (billed, requested, is_same) in [
            ("gpt-5.4-2026-03-05", "gpt-5.4", true),
            ("gpt-5_4-mini-2026-03-17", "GPT-5.4-mini", true),
            ("Claude Sonnet 5.5", "claude-sonnet-5-5-20261001", true),
            ("Claude Haiku 3.5", "claude-3-5-haiku-latest", true),
            ("Claude\u{a0}Opus\u{a0}5.6", "claude-opus-5-6", true),
            ("Claude Sonnet 4", "claude-sonnet-4-0", true),
            ("anthropic/claude-4.5-sonnet-20250929", "anthropic/claude-sonnet-4.5:nitro", true),
            ("gpt-3.5-turbo-0125", "gpt-3.5-turbo", true),
            ("text-embedding-ada-002-v2", "text-embedding-ada-002", true),
            ("gpt-5.4-mini-2026-03-17", "gpt-5.4", false),
            ("Claude Opus 5.5", "claude-opus-5", false),
            ("Claude Opus 4.5", "claude-opus-5-4", false),
            ("ft:gpt-4o-2024-08-06:acme::a1", "ft:gpt-4o-2024-08-06:acme::b2", false),
        ] {
            assert_eq!(model_key(billed) == model_key(requested), is_same, "{billed}");
        }
    }
}
