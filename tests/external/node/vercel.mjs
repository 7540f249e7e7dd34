// Runs a tool loop through the Vercel AI SDK. Its arguments are holdgate's origin, the SDK's
// provider, the model, and `stream` or `whole`.

import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogle } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, isStepCount, streamText, tool } from "ai";
import { z } from "zod";

const [origin, provider, name, mode] = process.argv.slice(2);
const apiKey = process.env.SUPPORT_APP_KEY;
const models = {
  openai: createOpenAI({ baseURL: `${origin}/v1`, apiKey }),
  chat: createOpenAI({ baseURL: `${origin}/v1`, apiKey }).chat,
  anthropic: createAnthropic({ baseURL: `${origin}/v1`, apiKey }),
  google: createGoogle({ baseURL: `${origin}/v1beta`, apiKey }),
};
const weather = tool({
  inputSchema: z.object({ city: z.string() }),
  execute: ({ city }) => `It is foggy in ${city}.`,
});
const result = await (mode === "stream" ? streamText : generateText)({
  model: models[provider](name),
  headers: { "x-holdgate-task": "ticket-812" },
  messages: [
    { role: "user", content: "Hello." },
    { role: "assistant", content: "Hello. How can I help?" },
    { role: "user", content: "What is the weather in Oslo?" },
  ],
  tools: { weather },
  stopWhen: isStepCount(3),
  maxRetries: 0,
});
const [text, ending, usage] = [await result.text, await result.finishReason, await result.usage];
const { inputTokens: input, outputTokens: output } = usage;
const cached = usage.inputTokenDetails.cacheReadTokens;
console.log(JSON.stringify({ text, ending, tokens: { input, cached, output } }));
