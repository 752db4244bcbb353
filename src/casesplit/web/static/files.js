// Files to and from the server. Each function throws an Error whose message can be shown as it is.

const { mostMegabytes } = document.body.dataset;

async function fetched(address, options) {
  const reply = await fetch(address, options);
  if (!reply.ok) throw new Error(await reply.text());
  return reply;
}

export async function upload(address, file) {
  if (file.size > mostMegabytes * 1e6) {
    throw new Error(`The file is over the limit of ${mostMegabytes} MB; use the command line for a file this large.`);
  }
  return (await fetched(`${address}?name=${encodeURIComponent(file.name)}`, { method: "PUT", body: file })).json();
}

// Fetched, not followed, so that a slow report shows that it is coming and a refusal shows its reason.
export async function download(address) {
  const reply = await fetched(address);
  save(decodeURIComponent(reply.headers.get("Content-Disposition").split("''")[1]), await reply.blob());
}

export function save(name, blob) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
