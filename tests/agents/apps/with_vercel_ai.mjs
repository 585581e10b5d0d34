import { openai } from "@ai-sdk/openai";
import { Output, generateText, stepCountIs, tool } from "ai";
import { z } from "zod";

const model = openai("house-model");

const loop = await generateText({
  model,
  prompt: "How warm is it where Ada lives?",
  stopWhen: stepCountIs(5),
  tools: {
    find_city: tool({
      description: "Finds the city where a person lives.",
      inputSchema: z.object({ person: z.string() }),
      execute: ({ person }) => ({ Ada: "Oslo" })[person],
    }),
    read_temperature: tool({
      description: "Reads a city's thermometer.",
      inputSchema: z.object({ city: z.string() }),
      execute: ({ city }) => ({ Oslo: "4 degrees" })[city],
    }),
  },
});

const structured = await generateText({
  model,
  prompt: "Give the forecast for Oslo.",
  output: Output.object({ schema: z.object({ city: z.string(), celsius: z.number().int() }) }),
});

console.log(JSON.stringify({ answer: loop.text, forecast: structured.output }));
