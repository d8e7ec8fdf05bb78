import { createReadStream } from 'fs';
import { buffer } from 'stream/consumers';
import { TextDecoder } from 'util';

const MAX_INPUT_MIB = 4;
/** With more problems the input is probably the wrong file, and explaining them all is slow. */
export const MAX_PROBLEMS = 100;

export interface InputProblem {
  line?: number;
  message: string;
}

/** All problems of an input file. The message has one line for each. */
export class InputError extends Error {
  constructor(file: string, readonly problems: InputProblem[]) {
    const sorted = [...problems].sort((a, b) => (a.line ?? 0) - (b.line ?? 0));
    super(sorted.map((problem) => formatInputProblem(file, problem)).join('\n'));
  }
}

export function formatInputProblem(file: string, { line, message }: InputProblem): string {
  return `${file === '-' ? '<stdin>' : file}${line === undefined ? '' : `:${line}`}: ${message}`;
}

/** Reads `file`, or standard input if it is `-`, as UTF-8 text. */
export async function readInput(file: string): Promise<string> {
  const createError = (message: string) => new InputError(file, [{ message }]);
  const limit = MAX_INPUT_MIB * 2 ** 20;
  const stream = createReadStream(file, { fd: file === '-' ? 0 : undefined, end: limit });
  const bytes = await buffer(stream).catch((error: Error) => {
    throw createError(`cannot be read (${error.message})`);
  });
  if (bytes.length > limit) throw createError(`is larger than the limit of ${MAX_INPUT_MIB} MiB`);
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes).replace(/\r\n?/g, '\n');
  } catch {
    throw createError('is not UTF-8 text; save it as UTF-8');
  }
}
