import type { Credentials } from '../../api/credentials';
import type { JobSpec } from '../../api/spec';
import type { Source } from '../../cdc/source';

/** Loads only the driver that the job needs. */
export async function openSource(
  { uid: jobUid, spec }: { uid: string; spec: JobSpec },
  credentials: Credentials,
): Promise<Source> {
  const { postgres, mysql } = spec.source;
  const context = { jobUid, credentials };
  if (postgres) return (await import('../../cdc/postgres/source')).openPostgres(postgres, context);
  if (mysql) return (await import('../../cdc/mysql/source')).openMysql(mysql, context);
  throw new Error('spec.source has neither mysql nor postgres');
}
