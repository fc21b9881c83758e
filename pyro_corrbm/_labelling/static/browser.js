// The page in a tab of its own, which asks the server of `corrbm label`.
import { mount } from "./page.js?token={token}";

async function send(request) {
  const options = { method: "POST", body: JSON.stringify(request) };
  const response = await fetch(`/${location.search}`, options).catch(() => null);
  if (response === null) return { error: "The server does not answer. Run corrbm label again, and open its new address." };
  return response.ok ? response.json() : { error: await response.text() };
}

mount(document.querySelector("main"), send, sessionStorage).focus();
