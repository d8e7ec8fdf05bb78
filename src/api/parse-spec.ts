import { z } from 'zod';
import { SpecProblem, validateSpec } from './rules';
import { JobSpec, jobSpec } from './spec';

/** A job runs only if `problems` is empty. `spec` is set if all known fields are well formed. */
export function parseSpec(input: unknown): { spec?: JobSpec; problems: SpecProblem[] } {
  const parsed = jobSpec.safeParse(input);
  if (parsed.success) return { spec: parsed.data, problems: validateSpec(parsed.data) };
  const { issues } = parsed.error;
  return {
    spec: parseKnownFields(input, issues),
    problems: issues.flatMap((issue) => convertZodIssue(issue)),
  };
}

/** Ignores unknown fields: a misspelled field stops the job, but must not block its cleanup. */
function parseKnownFields(input: unknown, issues: z.ZodIssue[]): JobSpec | undefined {
  const copy = JSON.parse(JSON.stringify(input ?? null));
  for (const issue of issues) {
    if (issue.code !== 'unrecognized_keys') return undefined;
    const parent = issue.path.reduce((object, key) => object[key], copy);
    for (const key of issue.keys) delete parent[key];
  }
  return jobSpec.parse(copy);
}

/** `root` is the path of the value that `schema` parsed. */
export function convertZodIssue(
  issue: z.ZodIssue,
  schema: z.ZodTypeAny = jobSpec,
  root = ['spec'],
): SpecProblem[] {
  const field = [...root, ...issue.path].join('.');
  if (issue.code === 'unrecognized_keys') {
    const fieldNames = listFieldNames(issue.path, schema);
    return issue.keys.map((key) => {
      const suggestion = findClosestName(key, fieldNames);
      const hint = suggestion
        ? `did you mean ${suggestion}?`
        : `the fields are ${fieldNames.join(', ')}`;
      return { field: field ? `${field}.${key}` : key, message: `is not a field (${hint})` };
    });
  }
  if (issue.code === 'invalid_type') {
    const { expected, received } = issue;
    const typeMismatchMessage = `must be of type ${expected}, not ${received}`;
    return [{ field, message: received === 'undefined' ? 'is required' : typeMismatchMessage }];
  }
  const hasCustomMessage = issue.code === 'invalid_string';
  return [{ field, message: hasCustomMessage ? issue.message : `is invalid: ${issue.message}` }];
}

function listFieldNames(path: (string | number)[], schema: z.ZodTypeAny): string[] {
  if (schema instanceof z.ZodOptional) return listFieldNames(path, schema.unwrap());
  if (schema instanceof z.ZodDefault) return listFieldNames(path, schema.removeDefault());
  if (schema instanceof z.ZodRecord) return listFieldNames(path.slice(1), schema.valueSchema);
  const { shape } = schema as z.AnyZodObject;
  return path.length === 0 ? Object.keys(shape) : listFieldNames(path.slice(1), shape[path[0]]);
}

/** Returns the name most similar to `input` by bigrams, or `undefined` if none is close. */
export function findClosestName(input: string, names: string[]): string | undefined {
  const getBigrams = (name: string) => {
    const letters = [...`^${name.toLowerCase().replace(/[-_.]/g, '')}$`];
    return new Set(letters.slice(1).map((letter, index) => letters[index] + letter));
  };
  const inputBigrams = getBigrams(input);
  const scored = names.map((name) => {
    const bigrams = [...getBigrams(name)];
    const sharedCount = bigrams.filter((bigram) => inputBigrams.has(bigram)).length;
    return { name, similarity: (2 * sharedCount) / (bigrams.length + inputBigrams.size) };
  });
  const [best] = scored.sort((a, b) => b.similarity - a.similarity);
  return best.similarity >= 0.4 ? best.name : undefined;
}
