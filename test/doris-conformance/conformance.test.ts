import { afterAll, beforeAll, describe } from 'vitest';
import { Doris, startDoris } from '../stack';
import { Client, openClient } from './client';
import { defineExpressionTests } from './expressions';
import { defineInsertTests } from './insert';
import { defineLabelTests } from './labels';
import { defineSchemaTests } from './schema';
import { defineSessionTests } from './sessions';
import { defineStreamLoadTests } from './stream-load';
import { defineValueTests } from './values';

const SUITES = {
  'Stream Load': defineStreamLoadTests,
  labels: defineLabelTests,
  values: defineValueTests,
  schema: defineSchemaTests,
  'INSERT and SELECT': defineInsertTests,
  expressions: defineExpressionTests,
  sessions: defineSessionTests,
};

// These tests specify Doris's behaviour, so they also run against the server at DORIS_URL.
const versions = process.env.DORIS_URL ? [undefined] : ['1.1', '2.0', '2.1', '4.x'];

for (const version of versions) {
  describe(version ? `the stand-in for ${version}` : 'Doris', () => {
    const client = {} as Client;
    let doris: Doris;
    beforeAll(async () => {
      doris = await startDoris({ version });
      Object.assign(client, await openClient(doris));
    });
    afterAll(async () => {
      try {
        await client.close();
      } finally {
        await doris.stop();
      }
    });
    for (const [topic, defineTests] of Object.entries(SUITES))
      describe(topic, () => defineTests(client));
  });
}
