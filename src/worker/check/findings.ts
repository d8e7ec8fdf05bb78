import { Problem, toProblem } from '../../common/errors';

export interface Finding extends Partial<Problem> {
  /** An `error` prevents the job from running. A `warning` puts the job or its source at risk. */
  level: 'ok' | 'warning' | 'error';
  message: string;
}

/** The results of the `check` command, deduplicated by message. */
export class Findings {
  private readonly byMessage = new Map<string, Finding>();

  get all(): Finding[] {
    return [...this.byMessage.values()];
  }

  addSuccess(message: string): void {
    this.byMessage.set(message, { level: 'ok', message });
  }

  add(level: 'warning' | 'error', problems: Iterable<Problem | undefined>): void {
    for (const problem of problems) {
      if (problem) this.byMessage.set(problem.message, { level, ...problem });
    }
  }

  /**
   * Runs `step`. If it throws, records an error and returns `undefined`, so later steps still run.
   */
  async runStep<Result>(step: () => Promise<Result>): Promise<Result | undefined> {
    try {
      return await step();
    } catch (error) {
      this.add('error', [toProblem(error)]);
    }
  }
}
