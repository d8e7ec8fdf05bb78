import { redactSecrets } from '../common/redact';
import { checkJob } from '../worker/check/check-job';
import { replaceControlCharacters } from './format';
import { readManifest } from './manifest/manifest';

export interface CheckOptions {
  name?: string;
  roundTrip?: boolean;
  output: 'text' | 'json';
}

const LEVELS = ['ok', 'warning', 'error'] as const;

/** Prints the findings in ascending order of severity, and returns the exit code. */
export async function runCheckCommand(file: string, options: CheckOptions): Promise<number> {
  const { job, credentials } = await readManifest(file, options.name);
  const unsortedFindings = await checkJob(job, credentials, options);
  const [passed, warnings, errors] = LEVELS.map((level) =>
    unsortedFindings.filter((finding) => finding.level === level),
  );
  const findings = [...passed, ...warnings, ...errors].map((finding) => {
    return { ...finding, message: redactSecrets(finding.message) };
  });
  if (options.output === 'json') {
    console.log(JSON.stringify(findings, null, 2));
  } else {
    for (const { level, reason, message } of findings) {
      console.log(
        `${level.padEnd(8)} ${reason ? `${reason}: ` : ''}${replaceControlCharacters(message)}`,
      );
    }
    const summary = errors.length > 0 ? 'cannot run yet' : 'can run';
    console.log(
      `\n${job.name} ${summary}. Errors: ${errors.length}. Warnings: ${warnings.length}.`,
    );
  }
  return errors.length > 0 ? 1 : 0;
}
