import { describe, expect, test } from 'vitest';
import { readManifest } from '../../src/cli/manifest/manifest';
import { MANIFEST, createTempFile } from './support';

const SECRET = 'hunter2';

async function readManifestText(text: string | Buffer, name?: string) {
  const { job, credentials } = await readManifest(createTempFile(text), name);
  const { source, target } = job.spec;
  const password = await credentials.getSecret(source.postgres?.passwordSecretRef);
  return { job, password, ca: await credentials.getCertificate(target.tls?.ca) };
}

const editManifest = (from: string | RegExp, to: string) => {
  expect(MANIFEST).toMatch(from);
  return MANIFEST.replace(from, to);
};
const setSecretData = (value: string) =>
  editManifest(/stringData:\n.*/, `data:\n  source: ${value}`);

test('reads a job with its defaults, Secret, ConfigMap and requests', async () => {
  const { job, password, ca } = await readManifestText(MANIFEST);
  expect(job).toMatchObject({ namespace: 'default', name: 'shop', requests: { resync: '1' } });
  expect(job.spec.properties).toMatchObject({ maxInterval: 5, flushInterval: 1 });
  expect(job.spec.target.tableCreateProperties).toEqual({ replication_num: '1' });
  expect([password, ca]).toEqual([SECRET, 'PEM\n']);
});

describe('returns the same job for a file', () => {
  test.each([
    ['with CRLF and a BOM', `\ufeff${MANIFEST.replaceAll('\n', '\r\n')}`],
    ['with empty and unrelated documents', `---\n# a\n---\nkind: Service\n---\n${MANIFEST}---\n`],
    ['with a quoted number', editManifest('maxInterval: 5', 'maxInterval: "5"')],
    ['with an unquoted number for text', editManifest('"1"}', '1}')],
    ['with a YAML 1.1 boolean', editManifest('suspend: false', 'suspend: No')],
    ['with an uppercase keyword', editManifest('sslMode: disable', 'sslMode: DISABLE')],
    ['with a field that has no value', editManifest('  suspend: false', '  comment:')],
    ['with a Secret in Base64 that ends in a newline', setSecretData('aHVudGVyMgo=')],
    ['with a Secret as a block', editManifest(SECRET, `|\n    ${SECRET}`)],
    [
      'with a merge key',
      editManifest('{name: shop, key: source}', '{<<: {name: shop}, key: source}'),
    ],
  ])('%s', async (_, text) =>
    expect(await readManifestText(text)).toEqual(await readManifestText(MANIFEST)),
  );
});

test.each(['007', '1.10', '1e3', 'true', '12345678901234567890'])(
  'preserves the password %s verbatim',
  async (password) =>
    expect((await readManifestText(editManifest(SECRET, password))).password).toBe(password),
);

test('accepts a position written as unquoted JSON', async () => {
  const { job } = await readManifestText(
    editManifest('offset: initial', 'offset: {"lsn": 9007199254740993}'),
  );
  expect(job.spec.source.postgres?.offset).toBe('{"lsn":"9007199254740993"}');
});

test('selects one of several jobs by name', async () => {
  const twoJobs = `${MANIFEST}---\n${MANIFEST.replace('name: shop\n', 'name: other\n')}`;
  await expect(readManifestText(twoJobs)).rejects.toThrow(
    'several jobs (shop, other); choose one with --name',
  );
  expect((await readManifestText(twoJobs, 'other')).job.name).toBe('other');
});

test('accepts 2,000 tables that share one YAML anchor', async () => {
  const others = Array.from({ length: 1999 }, (_, index) => `t${index}: *same`);
  const tables = `tables: {first: &same {excludeColumns: [a]}, ${others.join(', ')}}`;
  const { job } = await readManifestText(editManifest('sslMode: disable', tables));
  expect(job.spec.source.postgres?.tables?.t1998).toEqual({ excludeColumns: ['a'] });
});

const EXPONENTIAL_ALIASES = Array.from({ length: 40 }, (_, n) =>
  n === 0 ? 'a0: &a0 [x]' : `a${n}: &a${n} [*a${n - 1}, *a${n - 1}]`,
);

describe('reports the line and cause, without secrets, for', () => {
  test.each([
    [
      'a misspelled field',
      editManifest('sslMode', 'ssl_mod'),
      /:18: .*ssl_mod .*did you mean sslMode/,
    ],
    ['a misspelled section', editManifest('spec:', 'spce:'), /:6: spce is not a field/],
    ['a misspelled kind', editManifest('StreamingJob', 'StreamJob'), /:2: .*kind StreamingJob/],
    [
      'a number with a unit',
      editManifest('maxInterval: 5', 'maxInterval: 5s'),
      /:9: .*maxInterval/,
    ],
    [
      'a rule violation',
      editManifest('initial', 'earliest'),
      /:17: spec.source.postgres.offset must be/,
    ],
    [
      'a password in the spec',
      editManifest('sslMode: disable', `password: ${SECRET}`),
      /SecretRef/,
    ],
    [
      'a missing Secret',
      editManifest('{name: shop, key', '{name: x, key'),
      /:14: .*Secret x, which is not/,
    ],
    [
      'a missing key',
      editManifest('key: source', 'key: pg'),
      /:14: .*key pg, which Secret shop does not/,
    ],
    [
      'a misspelled Secret field',
      editManifest('stringData', 'stringdata'),
      /:29: .*mean stringData/,
    ],
    ['plain text under data', setSecretData(SECRET), /:30: .*plain text goes in stringData/],
    ['a password read as a tag', editManifest(SECRET, `!${SECRET}`), /:30: .*needs quotes/],
    ['a password read as an alias', editManifest(SECRET, `*${SECRET}`), /:30: .*needs quotes/],
    ['a password read as an anchor', editManifest(SECRET, `&${SECRET}`), /:30: .*put it in quotes/],
    ['a password read as a map', editManifest(SECRET, `${SECRET}: x`), /:30: .*needs quotes/],
    ['a bad escape', editManifest(SECRET, `"\\${SECRET}"`), /:30: .*use single quotes/],
    ['a Markdown fence', `\`\`\`yaml\n${MANIFEST}`, /:1: .*remove the ``` lines/],
    ['a non-breaking space', editManifest('kind: ', 'kind:\u00a0'), /:2: .*non-breaking/],
    ['a tab', editManifest('  suspend', '\tsuspend'), /:7: .*not tabs/],
    ['objects without a separator', MANIFEST.replaceAll('---\n', ''), /separated by a line of ---/],
    ['SQL', 'CREATE JOB a ON STREAMING', /:1: expected a Kubernetes object/],
    ['UTF-16', Buffer.from(`\ufeff${MANIFEST}`, 'utf16le'), /save it as UTF-8/],
    ['20,000 unclosed brackets', '['.repeat(20_000), /nested too deeply/],
    ['deep nesting', `\n${'- '.repeat(300)}a`, /:2: .*nested too deeply/],
    [
      'an alias in its anchor',
      editManifest('offset: initial', 'offset: &a {b: *a}'),
      /:17: .*own anchor/,
    ],
    [
      'exponential alias expansion',
      EXPONENTIAL_ALIASES.join('\n'),
      /aliases expand too many times/,
    ],
    ['a merge of text', editManifest('suspend: false', `<<: ${SECRET}`), /<< takes only maps/],
    ['an oversized file', '#'.repeat(5 * 2 ** 20), /limit of 4 MiB/],
  ])('%s', async (_, text, expected) => {
    const { message } = await readManifestText(text).catch((error) => error);
    expect(message).toMatch(expected);
    expect(message).not.toContain(SECRET);
  });
});
