import fs from 'fs';
import { expect, test } from 'vitest';
import { readCatalog } from '../../src/controller/state/catalog';
import {
  DOCUMENT_PARSERS,
  expectLosslessMigration,
  listDocuments,
} from '../stored-state/documents';

// The samples were taken from running jobs in the middle of a batch. Every later release must parse
// them, so never edit one: add a sample for a new version.

async function readSample(name: string) {
  const file = `test/worker/stored/${name}.json`;
  const { status, configMaps } = JSON.parse(fs.readFileSync(file, 'utf8'));
  const find = async (path: string) => configMaps.find((x) => path.endsWith(x.metadata.name));
  const job = { namespace: 'samples', name, uid: '' };
  const catalog = await readCatalog({ find } as never, job, status.catalog);
  return { checkpoint: status.checkpoint, catalog };
}

test.each(['mirror-postgres-v1', 'mirror-mariadb-v1', 'cdc-stream-v1', 's3-v1'])(
  'the sample %s is migrated without losing a field',
  async (name) => {
    for (const [kind, documents] of Object.entries(listDocuments(await readSample(name)))) {
      expect(documents.length).toBeGreaterThan(0);
      for (const document of documents) {
        expectLosslessMigration(kind, document, DOCUMENT_PARSERS[kind](document));
      }
    }
  },
);
