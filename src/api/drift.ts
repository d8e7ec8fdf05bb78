import { z } from 'zod';

export const MAX_LISTED_TABLES = 20;
export const MAX_CURSOR_LENGTH = 1000;

const nonNegative = z.number().min(0);
const text = z.string().max(4096);

export const driftStatus = z.object({
  state: z
    .enum(['NoneFound', 'Repairing', 'Different', 'Unavailable'])
    .describe('Different means that rows differ and the job does not repair them.'),
  message: text.optional().describe('What differs, or why tables cannot be compared.'),
  tables: z.array(text).max(MAX_LISTED_TABLES).describe('The first source tables that differ now.'),
  tableCount: nonNegative.describe('The number of tables that currently differ.'),
  detectionCount: nonNegative.describe(
    'Times that a table began to differ, over the life of the job.',
  ),
  comparedRows: nonNegative.describe('Rows that were compared, over the life of the job.'),
  repairedRows: nonNegative.describe('Rows that were repaired, over the life of the job.'),
  lastCheckTime: text.optional().describe('When rows were last compared.'),
  lastDetection: z
    .object({ time: text, message: text })
    .optional()
    .describe('The most recent drift, repaired or not.'),
  cursor: text.optional().describe('Where the comparison resumes. Only the worker reads it.'),
});

export type DriftStatus = z.infer<typeof driftStatus>;
