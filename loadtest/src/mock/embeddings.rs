//! Embeddings: a unit vector for each input, the same every time.

use std::slice;

use base64::prelude::{BASE64_STANDARD, Engine};
use rand::RngExt;
use serde_json::{Value, json};

use super::behaviour::Tokens;
use super::call::{Call, items};
use super::output::{Output, Refusal};
use crate::seed::seeded_by;

const DEFAULT_DIMENSIONS: u64 = 8;
const MAX_DIMENSIONS: u64 = 4096;
const MAX_INPUTS: usize = 2048;

pub(super) fn answer(call: &mut Call<'_>) -> Result<Output, Refusal> {
    call.tokens = Tokens { cached: 0, output: 0, reasoning: 0, ..call.tokens };
    let input = &call.request["input"];
    // An array of numbers is one text, already in tokens.
    let is_single = !input.is_array() || input[0].is_number();
    let inputs = if is_single { slice::from_ref(input) } else { items(input) };
    let dimensions = call.request["dimensions"].as_u64().unwrap_or(DEFAULT_DIMENSIONS);
    if !(1..=MAX_INPUTS).contains(&inputs.len()) || !(1..=MAX_DIMENSIONS).contains(&dimensions) {
        let limits = format!("send 1 to {MAX_INPUTS} inputs, of 1 to {MAX_DIMENSIONS} dimensions");
        return Err(Refusal::bad_request(limits));
    }
    let data = inputs.iter().enumerate().map(|(index, input)| {
        let vector = unit_vector(call.model, input, dimensions);
        let embedding = if call.request["encoding_format"] == "base64" {
            let bytes: Vec<u8> = vector.into_iter().flat_map(f32::to_le_bytes).collect();
            json!(BASE64_STANDARD.encode(bytes))
        } else {
            json!(vector)
        };
        json!({"object": "embedding", "index": index, "embedding": embedding})
    });
    Ok(Output::Json(json!({
        "object": "list",
        "data": data.collect::<Value>(),
        "model": call.model,
        "usage": {"prompt_tokens": call.tokens.input, "total_tokens": call.tokens.input},
    })))
}

fn unit_vector(model: &str, input: &Value, dimensions: u64) -> Vec<f32> {
    let mut random = seeded_by(&[model, &input.to_string()]);
    let vector: Vec<f32> = (0..dimensions).map(|_| random.random::<f32>() - 0.5).collect();
    let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
    vector.into_iter().map(|x| x / length).collect()
}
