import fs from 'fs';
import os from 'os';
import path from 'path';
import { gunzipSync } from 'zlib';
import { afterAll, describe, expect, test } from 'vitest';
import { jobStatus } from '../../src/api/status';
import { report } from '../../src/api/worker-protocol';
import { readCatalog } from '../../src/controller/state/catalog';
import { readHistory } from '../../src/controller/state/history';
import { isShadowTable, parseOwnerComment } from '../../src/worker/ownership/owner-comment';
import { readLatestRequests } from '../../src/worker/host/file-requests';
import { readState } from '../../src/worker/host/state-file';
import { DOCUMENT_PARSERS, expectLosslessMigration, listDocuments } from './documents';
import { CLUSTER_SAMPLE, Json, listJobSamples, readSample } from './sample';

/** Every field of format version 1, by document. A tagged union's variant is in parentheses. */
const VERSION_1_FIELDS: Record<string, string[]> = JSON.parse(
  fs.readFileSync(path.join(__dirname, 'fields-v1.json'), 'utf8'),
);

const directory = fs.mkdtempSync(path.join(os.tmpdir(), 'stored-state-'));
const stateFile = path.join(directory, 'state');
afterAll(() => fs.rmSync(directory, { recursive: true }));

const samples = listJobSamples().map((name) => readSample(name));
const databaseStates = samples.filter(({ source }) => source).map(({ state }) => state);
const documents = samples.map(({ state }) => ({ ...listDocuments(state), stateFile: [state] }));

function parseStateFile(state: Json) {
  fs.writeFileSync(stateFile, `${JSON.stringify(state)}\n`);
  return readState(stateFile);
}

/** Returns a copy of `value` in which `mapKey` has chosen each key. */
function mapKeys(value: Json, mapKey: (key: string, field: string) => string, parent = ''): Json {
  if (Array.isArray(value)) return value.map((element) => mapKeys(element, mapKey, parent));
  if (typeof value !== 'object' || value === null) return value;
  const variant = value.kind ?? value.family;
  const prefix = parent && `${parent}${variant ? `(${variant})` : ''}.`;
  return Object.fromEntries(
    Object.entries(value).map(([key, child]) => [
      mapKey(key, prefix + key),
      mapKeys(child, mapKey, prefix + key),
    ]),
  );
}

function listFields(value: Json): Set<string> {
  const fields = new Set<string>();
  mapKeys(value, (key, field) => (fields.add(field), key));
  return fields;
}

describe.each(Object.keys(VERSION_1_FIELDS))('%s', (kind) => {
  const instances = documents.flatMap((byKind) => byKind[kind] ?? []);
  const parse = DOCUMENT_PARSERS[kind] ?? parseStateFile;
  instances.sort((a, b) => JSON.stringify(a).length - JSON.stringify(b).length);
  const fieldSets = instances.map(listFields);

  test('has every field of version 1 in some sample', () => {
    const present = listFields(instances);
    expect(VERSION_1_FIELDS[kind].filter((field) => !present.has(field))).toEqual([]);
  });

  test('has each value at its version 2 path after parsing', async () => {
    for (const instance of instances)
      expectLosslessMigration(kind, instance, await parse(instance));
  });

  // Otherwise the previous test would also pass after a field is renamed in the code.
  test('loses or rejects each field that is renamed', async () => {
    const uncheckedFields = [];
    for (const field of VERSION_1_FIELDS[kind]) {
      const instance = instances[fieldSets.findIndex((fields) => fields.has(field))];
      const renamed = mapKeys(instance, (key, other) => (other === field ? `${key}Renamed` : key));
      const parsed = await (async () => parse(renamed))().catch(() => ({}));
      if ([...listFields(parsed)].some((x) => x.endsWith('Renamed'))) uncheckedFields.push(field);
    }
    expect(uncheckedFields).toEqual([]);
  });
});

// Positions are maps without a schema. resume.test.ts checks that a worker still writes these keys.
test('the samples have every key of a position', () => {
  const positions = databaseStates.map(({ checkpoint }) => checkpoint.progress.position);
  expect([...listFields(positions)].sort().join(' ')).toBe(
    'file fileTime gtids lsn pos server systemId timeline xa',
  );
});

describe('the sample of a resync', () => {
  const { state, requestsFile, doris } = readSample('v1-mariadb-mid-resync');

  test('has table comments that identify the job and its shadow table', () => {
    const { shadow } = JSON.parse(state.catalog).tables.find((table) => table.shadow);
    const readOwner = (table: string) =>
      parseOwnerComment(doris.tables.find(({ name }) => name === table).createStatement);
    expect(readOwner('customers')).toMatchObject({ job: 'default/job', uid: state.uid });
    expect(isShadowTable(readOwner(shadow), shadow)).toBe(true);
    expect(readOwner('invoices')).toBeUndefined();
  });

  test('has a requests file that a worker reads', async () => {
    fs.writeFileSync(`${stateFile}.requests`, JSON.stringify(requestsFile));
    const requests = { current: {}, manifest: {}, command: {} };
    const { current } = await readLatestRequests(stateFile, { ...state, requests });
    expect(Object.keys(current).sort()).toEqual(['resync', 'verify']);
    expect(current).toEqual(state.requests.current);
  });

  describe('as the controller stored it', () => {
    const { job, status, configMaps } = readSample<Json>(CLUSTER_SAMPLE);
    const find = async (url: string) => configMaps.find((x) => url.endsWith(`/${x.metadata.name}`));
    const client = { find } as never;

    test('has the same checkpoint and catalog as the state file', async () => {
      expect(jobStatus.parse(status)).toEqual(status);
      expect(status.checkpoint).toEqual(state.checkpoint);
      expect(await readCatalog(client, job, status.catalog)).toBe(state.catalog);
    });

    test('has records with every field of tasks and tables, and loses none', async () => {
      const configMap = configMaps.find(({ metadata }) => metadata.name.includes('-history-'));
      const bytes = Buffer.from(configMap.binaryData['history.json.gz'], 'base64');
      const { version, ...stored } = JSON.parse(gunzipSync(bytes).toString());
      const { tasks, tables, tablesTime } = await readHistory(client, job);
      const records = report.pick({ tasks: true, tables: true }).parse({ tasks, tables });
      expect({ ...records, tablesTime }).toEqual(stored);
      const expectedFields = VERSION_1_FIELDS.stateFile.filter((x) => /^(tasks|tables)\b/.test(x));
      expect([...listFields(records)].sort()).toEqual(expectedFields.sort());
    });
  });
});
