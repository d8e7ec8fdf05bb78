import { createHash } from 'crypto';

/** Stored names and ledger entries contain this digest, so the algorithm must never change. */
export const computeDigest = (text: string): string =>
  createHash('sha256').update(text).digest('hex').slice(0, 16);
