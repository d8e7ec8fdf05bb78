import { stringify } from 'yaml';
import { replaceControlCharacters } from '../format';
import { formatInputProblem, readInput } from '../input';
import { convertScript, Destination } from './convert-script';

export type ConvertOptions = Omit<Destination, 'dorisUrl'> & { dorisUrl?: string };

const PLACEHOLDER_URL = 'http://doris-fe.invalid:8030';

/** Prints manifests on standard output, and notes on standard error. */
export async function runConvertCommand(file: string, options: ConvertOptions): Promise<void> {
  const { objects, notes } = convertScript(file, await readInput(file), {
    ...options,
    dorisUrl: options.dorisUrl ?? PLACEHOLDER_URL,
  });
  if (options.dorisUrl === undefined) {
    notes.push({ message: 'note: spec.target.url is a placeholder; set it, or pass --doris-url' });
  }
  for (const note of notes) console.error(replaceControlCharacters(formatInputProblem(file, note)));
  process.stdout.write(toYaml(objects));
}

/**
 * Quotes every string that YAML 1.1, which kubectl reads, or YAML 1.2 would parse as another type.
 */
export function toYaml(objects: object[]): string {
  const options = {
    version: '1.1',
    compat: 'core',
    lineWidth: 0,
    aliasDuplicateObjects: false,
  } as const;
  return objects.map((object) => stringify(object, options)).join('---\n');
}
