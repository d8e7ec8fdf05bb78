import { expect, test } from 'vitest';
import { StallError } from '../../src/common/errors';
import { classifyError } from '../../src/doris/failures';
import {
  addFileContext,
  isPossiblyCausedByFiles,
} from '../../src/worker/statements/s3/file-errors';

const requestInfo = { user: 'etl', description: 'it', requiredPrivilege: 'LOAD_PRIV ON `d`.*' };

// Error messages of Doris that the stand-in never produces.
test.each([
  ['BadRows', '[END_OF_FILE]Encountered unqualified data, stop processing'],
  ['BadRows', 'Insert has too many filtered data 3/4 insert_max_filter_ratio is 0.5'],
  ['TargetTableMissing', '[NOT_FOUND]errCode = 7, detailMessage = table not found, tableName=t'],
  ['TargetTableMissing', 'unknown databases, dbName=d'],
  ['TargetTableMissing', 'Table [t] does not exist in database [d].'],
  ['DorisBusy', 'Memory limit exceeded:<consuming tracker:<Load#Id=1>'],
  ['DorisBusy', 'query waiting queue is full, queue capacity=10, waiting num=10'],
  ['DorisBusy', 'Reach limit of connections. Total: 1024, User: 100, Current: 100'],
  ['DorisUnavailable', 'Failed to get master client.'],
  ['DorisUnavailable', 'forward to master FE TNetworkAddress(hostname:fe, port:9020), cause: EOF'],
  ['DorisUnavailable', '[E-230]versions are already compacted'],
  ['DorisUnavailable', 'No backend available as scan node, please check the status'],
  ['DorisUnavailable', 'There are no Backend nodes in the current compute group etl'],
  ['ComputeGroupUnusable', 'No cloud cluster name selected.'],
  ['ComputeGroupUnusable', 'the user is not granted permission to the compute group'],
  ['ComputeGroupUnusable', 'The current compute group etl is not registered in the system'],
  ['MissingDorisPrivilege', 'Permission denied: user [etl] does not have privilege for [x]'],
  ['StatementRefused', 'Database[d] data size exceeds quota[1.000 GB]'],
  ['StatementRefused', "Can not found function 'nope'"],
  ['StatementRefused', 'Unknown properties: {replication=1}'],
  ['StatementRefused', 'Can not drop partition or distribution column : k'],
  ['StatementFailed', 'java.lang.NullPointerException'],
  [
    'DorisUnavailable',
    'Backend process epoch changed, previous 1 now 2, means this be has already restarted',
  ],
])('%s is the reason for "%s"', (reason, text) => {
  expect(classifyError(text, requestInfo, 'classify').reason).toBe(reason);
});

test.each([
  ['[CANCELLED][CORRUPTION]Invalid magic number in parquet file', true, true],
  ['[INTERNAL_ERROR]Failed to do gzip decompress. return code: -3', true, true],
  ["[INVALID_ARGUMENT]parse number fail, string: 'two'", true, true],
  ["Unknown column 'c9' in 'table list'", true, false],
  ['Database[d] data size exceeds quota[1.000 GB]', true, false],
  ['[CORRUPTION]Bad page: checksum mismatch', false, false],
  ['[INTERNAL_ERROR]Init OrcReader failed. reason = curlCode: 28', false, false],
  ['[INTERNAL_ERROR]failed. cur path: s3://bucket/decompressed/1.csv', false, false],
])(
  '"%s" stalls immediately: %s, and is attributed to the file: %s',
  (text, isStall, isAttributedToFile) => {
    const cause = classifyError(text, requestInfo, 'classify');
    const error = isPossiblyCausedByFiles(cause) ? addFileContext(cause, '1.csv') : cause;
    expect([error instanceof StallError, /delete the file/.test(error.message)]).toEqual([
      isStall,
      isAttributedToFile,
    ]);
  },
);
