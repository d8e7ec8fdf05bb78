import { InvalidRowError } from './row-encoder';

/** Counts the rows of one batch that Doris cannot store. */
export class ErrorRowCounter {
  count = 0;
  firstMessage: string | undefined;

  /** Counts an `InvalidRowError`, and rethrows any other error. */
  recordError(error: unknown): void {
    if (!(error instanceof InvalidRowError)) throw error;
    this.count++;
    this.firstMessage ??= error.message;
  }
}
