// Requests to the admin API, and pages fetched from the server.

const csrfToken = document.querySelector("meta[name=csrf-token]")?.content ?? "";

// The server answered, and said no. Any other error leaves it unknown whether a request arrived.
export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const parse = (html) => new DOMParser().parseFromString(html, "text/html");

export async function send(method, path, body) {
  const headers = { "content-type": "application/json", "x-holdgate-csrf": csrfToken };
  const reply = await fetch(path, { method, headers, body: JSON.stringify(body) });
  if (reply.status === 401) throw new Refusal("your login has ended; reload the page", 401);
  const answer = await reply.json();
  if (!reply.ok) throw new Refusal(answer.error.message.replaceAll("`", ""), reply.status);
  return answer;
}

export async function fetchPage(address) {
  const reply = await fetch(address);
  // Only the login redirects.
  if (reply.redirected) location.reload();
  if (reply.redirected || !reply.ok) throw new Error(`the server answered ${reply.status}`);
  return parse(await reply.text());
}
