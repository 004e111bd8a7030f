export type Query = Record<string, string | number | boolean | string[] | null | undefined>;

export function encode(query: Query): string {
  const params = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    for (const each of Array.isArray(value) ? value : [value]) {
      if (each !== null && each !== undefined && each !== false) params.append(name, String(each));
    }
  }
  return params.size ? `?${params}` : "";
}

export async function request<T>(path: string, init?: RequestInit): Promise<T> {
  const reply = await fetch(`/api/v1${path}`, init).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  const body = await reply.json().catch(() => null);
  if (!reply.ok || body === null) throw new Error(body?.detail ?? `The server answered ${reply.status}.`);
  return body;
}

const justAsked = new Map<string, Promise<unknown>>();

/** Parts of a page that ask the same thing at the same moment share one request. */
export function get<T>(path: string, query: Query = {}): Promise<T> {
  const url = path + encode(query);
  if (!justAsked.has(url)) {
    justAsked.set(url, request(url));
    setTimeout(() => justAsked.delete(url), 20);
  }
  return justAsked.get(url) as Promise<T>;
}

export async function postEvent(run: string, event: object): Promise<void> {
  const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const receipt = await request<{ rejected: { reason: string }[] }>("/events", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ id, run, worker: "operator", events: [event] }),
  });
  if (receipt.rejected[0]) throw new Error(receipt.rejected[0].reason);
}
