//! The most that a call can have cost, when its usage never arrived.

use serde::{Deserialize, Serialize};

use crate::{Price, Usd};

/// The most tokens that one call can be billed for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MostTokens {
    pub input: u64,
    pub output: u64,
}

impl MostTokens {
    /// The limits for a call of which nothing is known: the longest prompt and the longest reply
    /// that any model is taken to allow.
    pub const OF_ANY_CALL: Self = Self::new(1 << 21, 1 << 20);

    pub const fn new(input: u64, output: u64) -> Self {
        Self { input, output }
    }
}

impl Price {
    /// The cost of these tokens at the highest rates that could apply to them, on any service tier
    /// and with any cache use. It is `None` if a rate is missing.
    pub fn ceiling(&self, tokens: MostTokens) -> Option<Usd> {
        let tiers = [self].into_iter().chain(self.tiers.values());
        let mut tables = tiers.flat_map(|tier| {
            let long = tier.long_context.iter().filter(move |long| tokens.input > long.above);
            [tier].into_iter().chain(long.map(|long| &long.prices))
        });
        tables.try_fold(Usd::ZERO, |most, table| {
            let fee = table.per_call.or(self.per_call).unwrap_or_default();
            Some(most.max(table.at_its_highest_rates(tokens)? + fee))
        })
    }

    fn at_its_highest_rates(&self, MostTokens { input, output }: MostTokens) -> Option<Usd> {
        let of_input = [self.cache_read, self.cache_write, self.cache_write_1h, self.input_audio];
        let lines =
            [(input, self.input, &of_input[..]), (output, self.output, &[self.output_audio])];
        let used = lines.into_iter().filter(|(tokens, ..)| *tokens > 0);
        used.map(|(tokens, plain, others)| {
            let others = others.iter().flatten().map(|rate| rate.cost(tokens));
            Some(others.fold(plain?.cost(tokens), Usd::max))
        })
        .sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ceiling_takes_the_highest_rates_that_the_tokens_can_reach() {
        let long = r#""long_context": [{"above": 2000, "prices": {"input": 4, "output": 12}}]"#;
        let tiers =
            r#""tiers": {"flex": {"input": 1, "output": 4}, "fast": {"input": 3, "output": 9}}"#;
        for (more, input, output, want) in [
            (r#""cache_read": 0.5"#, 1000, 100, "0.0028"),
            (r#""cache_write": 2.5, "cache_write_1h": 4"#, 1000, 100, "0.0048"),
            (r#""per_call": 0.01"#, 1000, 0, "0.012"),
            (long, 2000, 100, "0.0048"),
            (long, 2001, 100, "0.009204"),
            (tiers, 1000, 100, "0.0039"),
        ] {
            let table = format!(r#"{{"input": 2, "output": 8, {more}}}"#);
            let price: Price = serde_json::from_str(&table).unwrap();
            let ceiling = price.ceiling(MostTokens::new(input, output));
            assert_eq!(ceiling.unwrap().to_string(), want, "{more}");
        }
    }

    #[test]
    fn tokens_without_a_rate_have_no_ceiling() {
        let price: Price = serde_json::from_str(r#"{"input": 2}"#).unwrap();
        assert_eq!(price.ceiling(MostTokens::new(500_000, 0)), Some(Usd::from_dollars(1)));
        assert_eq!(price.ceiling(MostTokens::new(500_000, 1)), None);
    }
}
