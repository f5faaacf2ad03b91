import { deploy, settle } from './props.ts';
import { annotationsFor, type Scene } from './stage.ts';

export const pinning: Scene = {
  title: 'pin-images: an operator and the pods that it starts run one build',
  async play(stage) {
    const { registry, pushImage } = stage.attached.sandbox;
    const image = `${registry}/operator:stable`;
    const digest = await pushImage('operator:stable');
    await stage.namespace('images');

    stage.step('Deploy operator:stable, with the same image in the variable AGENT_IMAGE');
    await deploy(stage, 'Deployment', 'images', 'operator', {
      replicas: 2,
      annotations: annotationsFor({ 'image-env': 'AGENT_IMAGE' }),
      container: { image, env: [{ name: 'AGENT_IMAGE', value: image }] },
    });
    stage.step('Move the tag to another build, then annotate kubetender.io/pin-images=hold');
    await pushImage('operator:stable');
    await stage.patch('Deployment', 'images', 'operator', {
      metadata: { annotations: annotationsFor({ 'pin-images': 'hold' }) },
    });

    async function references(): Promise<unknown> {
      const deployment = await stage.cluster.get('Deployment', 'images', 'operator');
      const [container] = deployment?.spec?.template.spec?.containers ?? [];
      return [container?.image, container?.env?.[0]?.value];
    }
    const pinned = `${image}@${digest}`;
    await stage.check(
      `Image and variable are both pinned to the build that was running, ${digest.slice(0, 19)}…`,
      references,
      [pinned, pinned],
    );
    await settle(stage, 'Deployment', 'images', 'operator');
  },
};
