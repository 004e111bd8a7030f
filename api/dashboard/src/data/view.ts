// The whole view lives in the URL, so that any view can be shared or bookmarked.

import { encode, type Query } from "./api";
import { Store, useStore } from "./store";

const address = new Store(new URL(location.href));
addEventListener("popstate", () => address.set(new URL(location.href)));

export function useAddress(): URL {
  return useStore(address);
}

export function useView(): URLSearchParams {
  return useAddress().searchParams;
}

export function numberIn(view: URLSearchParams, name: string): number | undefined {
  const value = Number(view.get(name) || Number.NaN);
  return Number.isFinite(value) && value >= 0 ? value : undefined;
}

/** The current address with some parameters changed. Null, false or an empty list removes one. */
export function withView(changes: Query): string {
  const params = address.value.searchParams;
  const current = Object.fromEntries([...params.keys()].map((name) => [name, params.getAll(name)]));
  return address.value.pathname + encode({ ...current, ...changes });
}

export function go(href: string, replace = false): void {
  const before = address.value;
  history[replace ? "replaceState" : "pushState"](null, "", href);
  const after = new URL(location.href);
  address.set(after);
  if (after.pathname !== before.pathname) scrollTo(0, 0);
}

/** Changes the view without adding to the history, as for a slider or a search box. */
export function adjust(changes: Query): void {
  go(withView(changes), true);
}

// Links are real links, which open in a new tab as usual; a plain click stays on the page.
addEventListener("click", (event) => {
  const link = (event.target as Element).closest("a");
  const modified = event.metaKey || event.ctrlKey || event.shiftKey || event.altKey;
  if (link?.origin === location.origin && !modified && /^\/(runs\/[^/]+|query)?$/.test(link.pathname)) {
    event.preventDefault();
    go(link.href);
  }
});
