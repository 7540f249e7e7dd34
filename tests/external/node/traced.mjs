// Makes calls through the Vercel AI SDK, which exports its spans as the environment says. Its
// arguments are `vercel` or `vercel_legacy`, holdgate's origin, `stream` or `whole`, and `batch` or
// `each`.

import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogle } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import { LegacyOpenTelemetry, OpenTelemetry } from "@ai-sdk/otel";
import { context } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { BatchSpanProcessor, SimpleSpanProcessor, TracerProvider } from "@opentelemetry/sdk-trace";
import {
  embed,
  embedMany,
  generateText,
  isStepCount,
  registerTelemetry,
  streamText,
  tool,
} from "ai";
import { z } from "zod";

const [application, origin, mode, exports] = process.argv.slice(2);
const Processor = exports === "batch" ? BatchSpanProcessor : SimpleSpanProcessor;
const exporter = new OTLPTraceExporter({ concurrencyLimit: 1000 });
const tracing = new TracerProvider({ spanProcessors: [new Processor({ exporter })] });
const Integration = application === "vercel" ? OpenTelemetry : LegacyOpenTelemetry;
context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
registerTelemetry(new Integration({ tracer: tracing.getTracer("ai") }));

const apiKey = process.env.SUPPORT_APP_KEY;
const openai = createOpenAI({ baseURL: `${origin}/v1`, apiKey });
const weather = tool({
  inputSchema: z.object({ city: z.string() }),
  execute: ({ city }) => `It is foggy in ${city}.`,
});
const prompt = "What is the weather in Oslo?";
for (const model of [
  openai("gpt-6.2-sol"),
  openai.chat("gpt-5.4"),
  createAnthropic({ baseURL: `${origin}/v1`, apiKey })("claude-sonnet-5-5"),
  createGoogle({ baseURL: `${origin}/v1beta`, apiKey })("gemini-3.5-flash"),
]) {
  const call = { model, prompt, tools: { weather }, stopWhen: isStepCount(3), maxRetries: 0 };
  await (await (mode === "stream" ? streamText : generateText)(call)).text;
}
const model = openai.embedding("text-embedding-3-small");
await embed({ model, value: prompt });
await embedMany({ model, values: [prompt] });
await tracing.shutdown();
