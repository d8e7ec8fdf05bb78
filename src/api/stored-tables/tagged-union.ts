import { z } from 'zod';

/**
 * `z.discriminatedUnion` that also accepts an enum as a variant's `tag`, which zod 3.17 does not.
 * `z.union` would try each variant in turn, which is too slow for every column of a large catalog.
 */
export function createTaggedUnion<Variant extends z.AnyZodObject>(
  tag: string,
  variants: Variant[],
): z.ZodType<z.infer<Variant>> {
  const options = variants.flatMap((variant) => {
    const tagSchema: unknown = variant.shape[tag];
    if (!(tagSchema instanceof z.ZodEnum)) return [variant];
    return tagSchema.options.map((value: string) => variant.extend({ [tag]: z.literal(value) }));
  });
  return z.discriminatedUnion(tag, options as never);
}
