import fc from 'fast-check';

/** Returns `count` deterministic copies of `sample` with a few items removed, replaced or added. */
export function generateMutations<T>(sample: T[], item: fc.Arbitrary<T>, count: number): T[][] {
  const edit = fc.tuple(fc.nat(sample.length), fc.nat(2), fc.array(item, { maxLength: 2 }));
  const edits = fc.array(edit, { minLength: 1, maxLength: 3 });
  return fc.sample(edits, { seed: 20220701, numRuns: count, unbiased: true }).map((splices) => {
    const copy = [...sample];
    for (const [index, deleteCount, insertedItems] of splices)
      copy.splice(index, deleteCount, ...insertedItems);
    return copy;
  });
}

export function generateByteMutations(sample: Buffer, count: number): Buffer[] {
  const byte = fc.oneof(fc.nat(255), fc.nat(16), fc.constant(255));
  return generateMutations([...sample], byte, count).map((bytes) => Buffer.from(bytes));
}
