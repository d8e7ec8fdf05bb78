import { z } from 'zod';

export const MAX_SAMPLES = 100;
const MAX_REQUEST_LENGTH = 500;

const nonNegative = z.number().min(0);
const text = z.string().max(4096);

export const verification = z.object({
  request: text.describe('The value of the verify annotation that requested this result.'),
  state: z
    .enum(['Running', 'Equal', 'Different', 'Repaired', 'Failed'])
    .describe('Repaired means that rows differed and all of them were repaired.'),
  message: text
    .optional()
    .describe('What the verification waits for or skipped, or why it failed.'),
  comparedRows: nonNegative.describe('Keys that were compared between the source and Doris.'),
  estimatedRows: nonNegative.optional().describe("The source's estimate of the total row count."),
  differentRows: nonNegative.describe('Missing, extra, changed and unfit rows, repaired or not.'),
  repairedRows: nonNegative.optional().describe('Different rows that were repaired.'),
  unfitRows: nonNegative.optional().describe('Different rows that Doris cannot store.'),
  changingRows: nonNegative.optional().describe('Rows that were modified during every comparison.'),
  samples: z.array(text).max(MAX_SAMPLES).describe('The first differences: table, key and kind.'),
  finishTime: text.optional().describe('When the verification ended.'),
});

export type Verification = z.infer<typeof verification>;

/** The JSON form of the verify annotation. `token` and `token:a,b` are shorthands for it. */
export const verifyRequest = z
  .object({
    token: z.unknown(),
    tables: z.array(z.string()).optional(),
    repair: z.boolean().optional(),
    rowsPerSecond: z.number().min(1).optional(),
  })
  .strict();

export type VerifyRequest = z.infer<typeof verifyRequest>;

export const TVF_NOT_VERIFIABLE_MESSAGE =
  'Only a mirror job can be verified. This job runs spec.sql, so its target is not a copy of its source.';

export const createVerification = (request: string): Verification => ({
  request: request.slice(0, MAX_REQUEST_LENGTH),
  state: 'Running',
  comparedRows: 0,
  differentRows: 0,
  samples: [],
});

export const isResultForRequest = (result: Verification | undefined, request: string): boolean =>
  result?.request === request.slice(0, MAX_REQUEST_LENGTH);

/** Whether `request` is new or still running, according to the stored `result`. */
export const isVerificationPending = (
  request: string | undefined,
  result: Verification | undefined,
): request is string =>
  request !== undefined && (!isResultForRequest(result, request) || result?.state === 'Running');

export const markVerificationFailed = (result: Verification, message: string): Verification => ({
  ...result,
  state: 'Failed',
  message,
  finishTime: new Date().toISOString(),
});
