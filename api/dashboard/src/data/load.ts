import { useLayoutEffect, useRef, useState } from "preact/hooks";

export interface Loaded<T> {
  data?: T;
  error?: string;
  /** What is in `data` answers an earlier question, or none yet. */
  pending: boolean;
}

/**
 * Loads when `question` changes, and again when `freshness` does; a null question waits. One load runs
 * at a time, so a slow server is never asked faster than it answers.
 */
export function useLoad<T>(question: unknown, freshness: unknown, load: () => Promise<T>): Loaded<T> {
  const key = question === null ? null : JSON.stringify(question);
  const [result, setResult] = useState<{ key?: string; data?: T; error?: string }>({});
  const job = useRef({ key, freshness, load, running: false, answered: "" }).current;
  Object.assign(job, { key, freshness, load });

  useLayoutEffect(() => {
    async function run() {
      job.running = true;
      while (job.key !== null && job.answered !== `${job.key} ${job.freshness}`) {
        const asked = job.key;
        job.answered = `${asked} ${job.freshness}`;
        try {
          setResult({ key: asked, data: await job.load() });
        } catch (error) {
          const message = (error as Error).message;
          setResult((last) => ({
            key: asked,
            data: last.key === asked ? last.data : undefined,
            error: message,
          }));
        }
      }
      job.running = false;
    }
    if (!job.running) run();
  });
  return { data: result.data, error: result.error, pending: result.key !== key };
}
