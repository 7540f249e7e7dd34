//! Turns a provider's own reply, as a log or a span has saved it, into reports of calls.

use compact_str::CompactString;
use holdgate_ledger::{CallId, CallReport};
use holdgate_protocol::{ModelUsage, SavedReply};

/// The id of the `nth` model's share of the call `id`. The model that answered has number 0.
pub(crate) fn id_of_share(id: &str, nth: usize) -> CompactString {
    match nth {
        0 => id.into(),
        _ => CallId::derived(&[id.as_bytes(), &(nth as u64).to_le_bytes()]).text(),
    }
}

/// `call` with the reply's usage, and then a call for each other model that worked on the reply.
pub(crate) fn calls(call: CallReport, reply: &SavedReply) -> Vec<CallReport> {
    let Some((answered, others)) = reply.models.split_first() else { return vec![call] };
    let other = |(nth, usage): (usize, &ModelUsage)| {
        let share = CallReport {
            id: id_of_share(&call.id, nth),
            model: usage.model.clone().or(Some("unknown".into())),
            reply_model: None,
            response_id: None,
            service_tier: None,
            // A stated cost is that of the whole reply.
            cost_usd: call.cost_usd.map(|_| Default::default()),
            ..call.clone()
        };
        with_usage(share, usage)
    };
    let others: Vec<_> = (1..).zip(others).map(other).collect();
    // Where the model that was asked has declined, its price must not stand in for the fallback's.
    let has_declined = others.iter().any(|it| it.model == call.model);
    let call = CallReport {
        model: answered.model.clone().filter(|_| has_declined).or(call.model),
        reply_model: answered.model.clone().or(call.reply_model),
        response_id: reply.id.clone().or(call.response_id),
        ..call
    };
    [with_usage(call, answered)].into_iter().chain(others).collect()
}

fn with_usage(
    call: CallReport,
    ModelUsage { counted, is_unbilled, .. }: &ModelUsage,
) -> CallReport {
    let usage = &counted.usage;
    // Without its counts a call has no price, which is what the gateway says of a malformed usage.
    let count = |count: u64| (!counted.is_malformed).then_some(count);
    CallReport {
        input_tokens: count(usage.input),
        cache_read_tokens: count(usage.cache_read),
        cache_write_tokens: count(usage.cache_write),
        cache_write_1h_tokens: count(usage.cache_write_1h),
        input_audio_tokens: count(usage.input_audio).filter(|it| *it > 0),
        output_tokens: count(usage.output),
        output_audio_tokens: count(usage.output_audio).filter(|it| *it > 0),
        reasoning_tokens: count(usage.reasoning),
        web_searches: count(usage.web_searches),
        service_tier: usage.tier.name().map(Into::into).or(call.service_tier),
        unrated_charge: usage.unrated_charge,
        unbilled: *is_unbilled,
        cost_usd: call.cost_usd.or(counted.reported),
        ..call
    }
}
