// Runs one scenario with the OpenAI SDK, and prints as JSON what it got or what the SDK threw.

import assert from "node:assert/strict";
import { subscribe } from "node:diagnostics_channel";
import OpenAI from "openai";

const given = JSON.parse(process.argv[2]);
const { name, stream, to, QUESTION, PLACE_SCHEMA, TOOL_RESULT } = given;

const client = new OpenAI({ baseURL: to.base_url, apiKey: to.api_key, defaultHeaders: to.headers });
const base = { model: to.model, ...to.extra_body };
const ask = { role: "user", content: QUESTION };
const visit = { name: "visit", parameters: PLACE_SCHEMA, strict: true };
const place = { name: "place", schema: PLACE_SCHEMA, strict: true };

const seen = (answer, ...replies) => ({ answer, usage: replies.map((it) => it.usage ?? null) });

function completeChat(request) {
  const chat = client.chat.completions;
  if (!stream) return chat.create({ ...base, ...request });
  const stream_options = { include_usage: true };
  return chat.stream({ ...base, ...request, stream_options }).finalChatCompletion();
}

function respond(request) {
  if (!stream) return client.responses.create({ ...base, ...request });
  return client.responses.stream({ ...base, ...request }).finalResponse();
}

const scenarios = {
  async chat() {
    const request = { ...base, messages: [ask], max_tokens: 8, stream };
    const reply = await client.chat.completions.create(request);
    if (!stream) return seen(reply.choices[0].message.content, reply);
    const chunks = await Array.fromAsync(reply);
    // `choices[0]` fails on a usage chunk, which this application did not ask for.
    return seen(chunks.map((it) => it.choices[0].delta.content ?? "").join(""), chunks.at(-1));
  },

  async chat_tools() {
    const tools = [{ type: "function", function: visit }];
    const first = await completeChat({ messages: [ask], tools, tool_choice: "required" });
    const { message } = first.choices[0];
    const [call] = message.tool_calls;
    const result = { role: "tool", tool_call_id: call.id, content: TOOL_RESULT };
    const second = await completeChat({ messages: [ask, message, result], tools });
    assert.ok(second.choices[0].message.content);
    return seen(JSON.parse(call.function.arguments).city, first, second);
  },

  async chat_structured() {
    const response_format = { type: "json_schema", json_schema: place };
    const reply = await completeChat({ messages: [ask], response_format });
    return seen(JSON.parse(reply.choices[0].message.content).city, reply);
  },

  async chat_image() {
    const content = [
      { type: "text", text: QUESTION },
      { type: "image_url", image_url: { url: given.PNG_URL } },
    ];
    const reply = await completeChat({ messages: [{ role: "user", content }] });
    return seen(reply.choices[0].message.content, reply);
  },

  async responses() {
    const request = { ...base, input: QUESTION, max_output_tokens: 16, stream };
    const reply = await client.responses.create(request);
    if (!stream) return seen(reply.output_text, reply);
    const events = await Array.fromAsync(reply);
    const deltas = events.filter((it) => it.type === "response.output_text.delta");
    assert.equal(events.at(-1).type, "response.completed");
    return seen(deltas.map((it) => it.delta).join(""), events.at(-1).response);
  },

  async responses_tools() {
    const tools = [{ type: "function", ...visit }];
    const first = await respond({ input: QUESTION, tools });
    const [call] = first.output;
    const input = [{ type: "function_call_output", call_id: call.call_id, output: TOOL_RESULT }];
    const second = await respond({ input, tools, previous_response_id: first.id });
    assert.ok(second.output_text);
    return seen(JSON.parse(call.arguments).city, first, second);
  },

  async responses_structured() {
    const text = { format: { type: "json_schema", ...place } };
    const reply = await respond({ input: QUESTION, text });
    return seen(JSON.parse(reply.output_text).city, reply);
  },

  async responses_reasoning() {
    const reply = await respond({ input: QUESTION, reasoning: { effort: "low", summary: "auto" } });
    assert.equal(reply.output[0].summary[0].text, given.THOUGHT);
    return seen(reply.output_text, reply);
  },

  async completions() {
    const request = { ...base, prompt: given.SENTENCE_START, max_tokens: 8, stream };
    const reply = await client.completions.create(request);
    const pieces = stream ? await Array.fromAsync(reply) : [reply];
    return seen(pieces.map((it) => it.choices[0].text).join(""), pieces.at(-1));
  },

  async embeddings() {
    const { data, usage } = await client.embeddings.create({
      ...base,
      input: given.TEXTS_TO_EMBED,
    });
    return { vectors: data.map((it) => it.embedding), usage };
  },

  async models() {
    return { ids: (await Array.fromAsync(client.models.list())).map((it) => it.id) };
  },
};

let requests = 0;
subscribe("undici:request:create", () => requests++);

try {
  console.log(JSON.stringify(await scenarios[name]()));
} catch (error) {
  if (error instanceof assert.AssertionError) throw error;
  console.log(JSON.stringify({ error: String(error), status: error.status, requests }));
}
