import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { projectRoot } from '../../../infra/build/bundle.ts';
import { condaEnvironment } from '../../../infra/sandbox/tools/conda.ts';
import { run } from '../../support/command.ts';

/** The folder of moto, Python with cfn-lint, and Node 24. */
export function awsTools() {
  const moto = ['moto=5.1.22', 'flask', 'flask-cors', 'jsonpath-ng'];
  return condaEnvironment([...moto, 'cfn-lint=1.47.1', 'nodejs=24']);
}

/** By name: `{stacks}` or `{error}`. With `stack` (its props), the construct goes into a user's stack. */
export async function synthesize(folder: string, configs: object) {
  // The CDK's own validation takes seconds. cfn-lint does its job here, and `cdk synth` has it on.
  const env = { CDK_DISABLE_STACK_TRACE: '1', CDK_VALIDATION: 'false' };
  const { code, stdout, stderr } = await run(
    process.execPath,
    ['--import', 'tsx', 'test/aws/support/synth-script.ts', folder],
    {
      cwd: projectRoot,
      input: JSON.stringify(configs),
      env,
    },
  );
  if (code !== 0) throw new Error(stderr);
  const results = JSON.parse(stdout.trimEnd().split('\n').at(-1));
  for (const stack of Object.values(results).flatMap(({ stacks = [] }) => stacks)) {
    stack.template = JSON.parse(readFileSync(stack.path, 'utf8'));
    const assets = JSON.parse(readFileSync(stack.path.replace('.template.', '.assets.'), 'utf8'));
    stack.assetPath = ({ S3Key }) =>
      join(dirname(stack.path), assets.files[S3Key.replace('.zip', '')].source.path);
  }
  return results;
}
