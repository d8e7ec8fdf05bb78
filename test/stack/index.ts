export { issueCertificate } from './certificates';
export type { Database, DatabaseOptions } from './database';
export { startMariadb, startMysql } from './mysql';
export { freePort } from './ports';
export { startPostgres } from './postgres';
export { command, emulated, execute, run } from './programs';
export { Sandbox } from './sandbox';
