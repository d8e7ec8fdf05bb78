import { expect, test } from 'vitest';
import { gzipSync } from 'zlib';
import { decodeHistory } from '../../src/controller/state/history';

const createConfigMap = (json: string) => ({
  binaryData: { 'history.json.gz': gzipSync(json).toString('base64') },
});

test('a history of version 1 is decoded, and one of a newer release is rejected', () => {
  const tables = '[{"name":"orders","target":"orders","state":"Streaming"}]';
  expect(decodeHistory(createConfigMap(`{"version":1,"tasks":[],"tables":${tables}}`))).toEqual({
    tasks: [],
    tables: JSON.parse(tables),
  });
  expect(() => decodeHistory(createConfigMap('{"version":3}'))).toThrow('newer release');
});
