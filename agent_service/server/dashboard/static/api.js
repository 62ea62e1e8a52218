// Talks to the agent, and tells the user when that fails.

import { fill, h } from "./dom.js";

export class SignInNeeded extends Error {}

export async function request(path, method = "GET", body = undefined) {
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${localStorage.pageKey ?? ""}` };
  const response = await fetch(`api/${path}`, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The agent is not answering. This page will keep trying.");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new (response.status === 401 ? SignInNeeded : Error)(error ?? response.statusText);
}

export const api = async (...how) => (await request(...how)).json();

export async function signIn(secret) {
  localStorage.pageKey = (await api("sign-in", "POST", { secret })).key;
}

export function complain(error) {
  const problem = document.querySelector("#problem");
  problem.hidden = !error;
  if (problem.textContent !== error?.message) fill(problem, error && h("p", { class: "error" }, error.message));
  if (error instanceof SignInNeeded) dispatchEvent(new Event("signedout"));
}

// A click handler that rests its button meanwhile, and shows any failure.
export const acting = (work) => async ({ currentTarget: button }) => {
  button.disabled = true;
  complain(null);
  await work().catch(complain);
  button.disabled = false;
};

// Does the work now and then every so often, while the tab is seen, until `signal` aborts.
export async function poll(signal, milliseconds, work) {
  let failing = false;
  for (let first = true; !signal.aborted; first = false) {
    try {
      if (first || !document.hidden) await work();
      if (failing) complain(null);
      failing = false;
    } catch (error) {
      if (!signal.aborted) complain(error);
      failing = true;
    }
    await new Promise((resume) => setTimeout(resume, milliseconds));
  }
}
