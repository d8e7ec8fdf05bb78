import { parseAllDocuments } from 'yaml';
import { runProgram } from '../stack';

export const CHART = 'helm/doris-streaming-operator';

/** Returns the output of `helm template`. */
export function renderChart(values = {}, { release = 'r', namespace = 'operators' } = {}) {
  const args = ['template', release, CHART, `--namespace=${namespace}`, '--values=-'];
  return runProgram('helm', args, { input: JSON.stringify(values) });
}

export const parseObjects = (text: string) =>
  parseAllDocuments(text).flatMap((document) => document.toJS() ?? []);
