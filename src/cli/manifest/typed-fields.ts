import { z } from 'zod';
import { convertZodIssue } from '../../api/parse-spec';
import type { SpecProblem } from '../../api/rules';

// Without leading zeros, which kubectl reads as octal.
const NUMBER = /^[+-]?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;
// kubectl reads YAML 1.1, in which all of these are booleans.
const TRUE = /^(?:true|yes|y|on)$/i;
const FALSE = /^(?:false|no|n|off)$/i;

/** Parses an object whose scalars are all strings. */
export function parseFields<Schema extends z.ZodTypeAny>(
  schema: Schema,
  input: unknown,
): { value?: z.infer<Schema>; problems: SpecProblem[] } {
  const parsed = schema.safeParse(coerceTypes(schema, input));
  if (parsed.success) return { value: parsed.data, problems: [] };
  return { problems: parsed.error.issues.flatMap((issue) => convertZodIssue(issue, schema, [])) };
}

/**
 * Converts strings to numbers and booleans where `schema` expects them. So quoting has no effect,
 * and a string such as `007` or `1.10` is preserved.
 */
export function coerceTypes(schema: z.ZodTypeAny | undefined, input: unknown): unknown {
  const type = schema && unwrapSchema(schema);
  if (typeof input === 'string') return coerceScalar(type, input);
  if (typeof input !== 'object' || input === null || Array.isArray(input)) return input;
  const fields = Object.entries(input);
  if (type instanceof z.ZodRecord) {
    return Object.fromEntries(
      fields.map(([key, value]) => [key, coerceTypes(type.valueSchema, value)]),
    );
  }
  if (!(type instanceof z.ZodObject)) return input;
  // As in Kubernetes, a null field is treated as absent.
  const presentFields = fields.filter(([, field]) => field !== null);
  return Object.fromEntries(
    presentFields.map(([key, field]) => {
      // YAML parses unquoted JSON as a map.
      const isPosition = key === 'offset' && typeof field === 'object';
      return [key, isPosition ? JSON.stringify(field) : coerceTypes(type.shape[key], field)];
    }),
  );
}

function unwrapSchema(type: z.ZodTypeAny): z.ZodTypeAny {
  if (type instanceof z.ZodOptional) return unwrapSchema(type.unwrap());
  return type instanceof z.ZodDefault ? unwrapSchema(type.removeDefault()) : type;
}

function coerceScalar(type: z.ZodTypeAny | undefined, text: string): unknown {
  const trimmed = text.trim();
  if (type instanceof z.ZodNumber && NUMBER.test(trimmed)) return Number(trimmed);
  if (type instanceof z.ZodBoolean && (TRUE.test(trimmed) || FALSE.test(trimmed)))
    return TRUE.test(trimmed);
  if (!(type instanceof z.ZodEnum)) return text;
  const options: string[] = type.options;
  return options.find((option) => option.toLowerCase() === trimmed.toLowerCase()) ?? text;
}
