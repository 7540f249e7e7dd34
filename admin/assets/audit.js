// The audit's kind of label: whether a job succeeded.

import { send } from "./api.js";

const word = (success) => (success ? "success" : "failure");

export const audit = {
  card: "audit",
  give: ({ id, item, answer, replaces }) =>
    send("PUT", `/api/labels/${id}`, {
      task: item,
      success: answer,
      if_version: replaces?.outcome_version,
    }),
  withdraw: ({ id, item }) => send("DELETE", `/api/labels/${id}?task=${encodeURIComponent(item)}`),
  describe: ({ stored }) => `is labelled a ${word(stored.label.success)}`,
  describeCorrection: ({ answer }) => `Make it a ${word(!answer)}`,
  correct: (success) => !success,
};
