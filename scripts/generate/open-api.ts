import { z } from 'zod';

/** The subset of OpenAPI that a CRD allows. */
export interface Schema {
  type?: string;
  description?: string;
  default?: unknown;
  enum?: unknown[];
  pattern?: string;
  minimum?: number;
  maximum?: number;
  minLength?: number;
  maxLength?: number;
  maxItems?: number;
  required?: string[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  items?: Schema;
  allOf?: Schema[];
  anyOf?: Schema[];
  oneOf?: Schema[];
  not?: Schema;
  'x-kubernetes-int-or-string'?: true;
  'x-kubernetes-preserve-unknown-fields'?: true;
}

/**
 * With `keepUnknown`, the API server stores an unknown field instead of pruning it, so that the
 * controller can report it. `x-kubernetes-preserve-unknown-fields` has the same effect, but it
 * disables `kubectl explain` and kubectl's own check for unknown fields.
 */
export function buildStructuralSchema(
  root: z.ZodTypeAny,
  { keepUnknown }: { keepUnknown: boolean },
) {
  function convertSchema(zod: z.ZodTypeAny): Schema {
    const { description } = zod;
    return Object.assign({ description }, convertType(zod), description && { description });
  }

  function convertType(zod: z.ZodTypeAny): Schema {
    if (zod instanceof z.ZodOptional) return convertSchema(zod.unwrap());
    if (zod instanceof z.ZodEffects) return convertSchema(zod.innerType());
    if (zod instanceof z.ZodDefault) {
      return { ...convertSchema(zod.removeDefault()), default: zod._def.defaultValue() };
    }
    if (zod instanceof z.ZodObject) {
      const fields = Object.entries<z.ZodTypeAny>(zod.shape);
      const required = fields.filter(([, field]) => !field.isOptional()).map(([name]) => name);
      return {
        type: 'object',
        required: required.length > 0 ? required : undefined,
        properties: Object.fromEntries(fields.map(([name, field]) => [name, convertSchema(field)])),
        additionalProperties: keepUnknown || undefined,
      };
    }
    if (zod instanceof z.ZodRecord) {
      return zod.valueSchema instanceof z.ZodUnknown
        ? { type: 'object', 'x-kubernetes-preserve-unknown-fields': true }
        : { type: 'object', additionalProperties: convertSchema(zod.valueSchema) };
    }
    if (zod instanceof z.ZodArray) {
      return {
        type: 'array',
        maxItems: zod._def.maxLength?.value,
        items: convertSchema(zod.element),
      };
    }
    if (zod instanceof z.ZodUnion) return convertNumberOrString(zod.options.map(convertScalar));
    return convertScalar(zod);
  }

  return convertSchema(root);
}

function convertScalar(zod: z.ZodTypeAny): Schema {
  if (zod instanceof z.ZodBoolean) return { type: 'boolean' };
  if (zod instanceof z.ZodEnum) return { type: 'string', enum: zod.options };
  if (zod instanceof z.ZodNumber) {
    const type = zod.isInt ? 'integer' : 'number';
    return { type, minimum: zod.minValue ?? undefined, maximum: zod.maxValue ?? undefined };
  }
  if (!(zod instanceof z.ZodString)) throw new Error(`No CRD form for ${zod.constructor.name}`);
  const schema: Schema = { type: 'string' };
  for (const check of zod._def.checks) {
    if (check.kind === 'min') schema.minLength = check.value;
    if (check.kind === 'max') schema.maxLength = check.value;
    if (check.kind === 'regex') schema.pattern = check.regex.source;
  }
  return schema;
}

function convertNumberOrString([{ type, minimum }, { pattern }]: Schema[]): Schema {
  // A quantity such as `cpu: 0.5` is neither an integer nor a string, and pods accept it.
  return type === 'integer'
    ? { 'x-kubernetes-int-or-string': true, minimum, pattern }
    : { 'x-kubernetes-preserve-unknown-fields': true, minimum };
}
