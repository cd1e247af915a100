# The names that the user docs and `--help` of fffd044 show.
functions:
  build: [recipe, output, "*", overrides, checks, engine, dry_run, force, progress]
  build_all: [recipes, output, "*", overrides, checks, engine, dry_run, rebuild, force, jobs, scheduler, progress]
  validate: [directory, "*", device, runtime, runtime_version, image_size, images, max_prompt_len, memory,
    max_allocation, concurrency, properties, run, all_weights, select, ignore, trust_remote_code, timeout, against,
    probes, min_top1, max_kl, page, force, npu, progress]
  evaluate: [directories, probes, "*", metric, tolerance, against, device, runtime, static, max_new_tokens, page,
    force, trust_remote_code, progress]
  publish: [directory, repo_id, "*", private, branch, tag, create_pr, dry_run, base_model, license, license_name,
    license_link, device, runtime, trust_remote_code, progress]
classes:
  Budget: [image_size, image_tokens, images, limit]
  BuildResult: [directory, log, notes, page, plan, report, submodels]
  BuiltSubmodel: [format, name, size]
  CheckFailed: []
  Compile: [cached, compiler, graph, message, npu, ok, peak_memory, seconds]
  Evaluation: [baseline, machine, metric, notes, ok, results, source, to_dict]
  Example: [answer, finished, first_token_ms, prompt, tokens_per_second]
  Finding: [actual, expected, file, fix, message, name, repair, rule, severity]
  Floors: [max_kl, min_score, min_top1]
  Memory: [images, limit, prompt, runtime, total, vision, weights]
  Outcome: [directory, error, kl, name, result, seconds, size, status, to_dict, top1]
  ProbeResult: [answer, image_similarity, kl, name, prompt, tokens]
  PublishResult: [card, commit, deleted, files, left_out, licence_files, repo_id, report, uploaded, url, warnings]
  Quality: [floors, image_similarity, kl, left_out, lower_resolution, probes, reference, swaps, task, tokens, top1,
    trials]
  RecipeError: []
  Report: [budget, compiles, device, directory, errors, example, findings, memory, model_type, ok, passed, quality,
    runs, runtime, skipped, to_dict]
  Result: [answers, device, difference, difference_interval, directory, error, first_token_ms, image_ms, load_seconds,
    peak_memory, runtime, same_answers, samples, score, score_interval, scored, size, tokens_per_second]
  Run: [backend, device, hardware, runtime]
  SampleResult: [accepted, answer, finished, name, prompt, refusal, score]
  Skipped: [advice, applies, reason, rule]
  Step: [build, detail, done, stage, total, unit]
  Swap: [kl, top1]
  Task: [first_token_ms, metric, place, samples, score, score_interval, tokens_per_second]
  Trial: [kl, score, setting, size, top1]
  UsageError: []
  VlmconvertError: []
commands:
  build: [-o, --output, --set, --dry-run, --rebuild, --force, --checks, --checks=static, --checks=run,
    --checks=quality, --engine, --engine=auto, --engine=stream, --engine=optimum, -j, --jobs, --scheduler,
    --show-skipped, --format, --format=text, --format=json, -v, --verbose]
  cache: [list, clear, -v, --verbose]
  completion: [bash, zsh, fish, -v, --verbose]
  doctor: [--format, --format=text, --format=json, -v, --verbose]
  evaluate: [--probes, --metric, --tolerance, --against, --device, --device=cpu, --device=gpu, --device=npu,
    --device=gpu.1, --runtime, --runtime=genai, --runtime=optimum, --static, --max-new-tokens, --page, --force,
    --format, --format=text, --format=json, --format=csv, --trust-remote-code, -v, --verbose]
  explain: [--list, -v, --verbose]
  fix: [-o, --output, --device, --device=cpu, --device=gpu, --device=npu, --device=gpu.1, --runtime, --runtime=genai,
    --runtime=optimum, --runtime=ovms, --runtime-version, --image-size, --images, --max-prompt-len, --force, -v,
    --verbose]
  init: [--device, --device=cpu, --device=gpu, --device=npu, --device=gpu.1, --base, --adapter, -o, --output, --force,
    -v, --verbose]
  inspect: [--format, --format=text, --format=json, -v, --verbose]
  publish: [--private, --branch, --tag, --create-pr, --dry-run, --base-model, --license, --license-name,
    --license-link, --device, --device=cpu, --device=gpu, --device=npu, --device=gpu.1, --runtime, --runtime=genai,
    --runtime=optimum, --runtime=ovms, --trust-remote-code, -v, --verbose]
  recipes: [--schema, -v, --verbose]
  run: [--prompt, --image, --chat, --system, --device, --device=cpu, --device=gpu, --device=npu, --device=gpu.1,
    --runtime, --runtime=genai, --runtime=optimum, --max-prompt-len, --static, --max-new-tokens, --format,
    --format=text, --format=json, --trust-remote-code, -v, --verbose]
  usage: [--device, --device=cpu, --device=gpu, --device=npu, --device=gpu.1, --runtime, --runtime=genai,
    --runtime=optimum, --runtime=ovms, --max-prompt-len, --language, --language=python, --language=cpp, --static, -v,
    --verbose]
  validate: [--device, --device=cpu, --device=gpu, --device=npu, --device=gpu.1, --runtime, --runtime=genai,
    --runtime=optimum, --runtime=ovms, --runtime-version, --image-size, --images, --max-prompt-len, --memory,
    --max-allocation, --concurrency, --property, --npu, --run, --all-weights, --against, --probes, --min-top1,
    --max-kl, --page, --force, --select, --ignore, --format, --format=text, --format=json, --format=github, --timeout,
    --trust-remote-code, -v, --verbose]
json:
  build of one recipe: [ok, builds.name, builds.status, builds.size, builds.seconds, builds.top1, builds.kl,
    builds.directory, builds.error]
  build of a matrix: [ok, builds.name, builds.status, builds.size, builds.seconds, builds.top1, builds.kl,
    builds.directory, builds.error.message, builds.error.fix]
  validate: [ok, findings.rule, findings.name, findings.severity, findings.file, findings.message, findings.fix,
    findings.expected, findings.actual, findings.repair, skipped.rule, skipped.reason, skipped.advice,
    skipped.applies, passed, runs, compiles, budget, memory, quality]
  validate of several: [ok, reports.ok, reports.error.message]
  vlmconvert.json: [format_version, recipe, source.model, source.commit, source.model_type, source.engine,
    source.license, source.license_name, source.license_link, versions.vlmconvert, versions.torch,
    versions.transformers, checks.passed, checks.quality.top1, checks.quality.kl, checks.quality.image_similarity,
    checks.quality.tokens, checks.quality.samples, checks.quality.reference, checks.findings, checks.skipped,
    files.*.size, files.*.sha256, checksum]
  runtime_properties.json for a GPU: [runtime, device, properties.KV_CACHE_PRECISION]
  runtime_properties.json for an NPU: [runtime, device, properties.DEVICE_PROPERTIES.NPU.MAX_PROMPT_LEN,
    properties.DEVICE_PROPERTIES.NPU.MIN_RESPONSE_LEN]
  static/shapes.json: [image_size, max_prompt_len, min_response_len, weights.static/language_prefill.xml,
    weights.static/language_decode.xml, weights.static/text_embeddings_prefill.xml]
  validate --run --against: [runs.hardware, example.answer, quality.reference, quality.probes.name,
    quality.probes.prompt, quality.probes.tokens, quality.probes.kl, quality.probes.image_similarity,
    quality.probes.answer, quality.floors.min_top1, quality.floors.max_kl, quality.left_out, quality.swaps.top1,
    quality.swaps.kl, quality.trials, quality.top1, quality.kl, quality.image_similarity, quality.tokens,
    quality.samples]
  Report.to_dict() after a search: [quality.trials.setting, quality.trials.size, quality.trials.top1,
    quality.trials.kl]
recipes: [gemma-3-4b-npu, gemma-3-4b, gemma-4-e2b, internvl3-2b, llava-1.5-7b-npu, llava-1.5-7b, llava-next-7b,
  minicpm-v-2.6-npu, minicpm-v-2.6, minicpm-v-4.5-npu, minicpm-v-4.5, phi-3-vision-npu, phi-3-vision,
  phi-3.5-vision-npu, phi-3.5-vision, qwen2-vl-2b-npu, qwen2-vl-2b, qwen2.5-vl-3b-npu, qwen2.5-vl-3b,
  qwen2.5-vl-7b-npu, qwen2.5-vl-7b, qwen3-vl-4b-npu, qwen3-vl-4b, qwen3.5-35b-a3b, qwen3.5-4b, smolvlm-256m-int4,
  smolvlm-256m-npu, smolvlm-256m]
rules: {FILE001: missing-file, FILE002: git-lfs-pointer, FILE003: unreadable-file, FILE004: wrong-encoding,
  FILE005: unusable-setting, FILE006: lost-learned-values, FILE007: foreign-weights, FILE008: truncated-weights,
  FILE009: zeroed-weights, FILE010: non-finite-weights, FILE011: unreadable-manifest, FILE012: changed-file,
  MEM001: does-not-fit-in-memory, MEM002: buffer-too-large, NPU001: weights-fail-on-npu,
  NPU002: weights-not-advised-for-npu, NPU003: compiler-refuses, NPU004: blob-is-for-another-model,
  PARAM001: dangling-edge, PARAM002: stateless-language-model, PARAM003: unpaired-state, PARAM004: absent-input,
  PARAM005: unfed-input, PARAM006: reshaped-language-model, PARAM007: no-fused-attention,
  PARAM008: dangling-after-paged-attention, PARAM009: dangling-after-npu-rewrite,
  PARAM010: dangling-after-cutting-the-head, PROMPT001: missing-template, PROMPT002: template-does-not-render,
  PROMPT003: template-fails-in-genai, PROMPT004: template-copies-differ, PROMPT005: placeholders-do-not-match-images,
  PROMPT006: placeholders-do-not-match-rows, PROMPT007: history-is-not-a-prefix, PROMPT008: prompt-over-budget,
  PROMPT009: large-image-overflows, PROMPT010: prompt-differs-from-the-makers,
  PROMPT011: prompt-checks-did-not-finish, QUAL001: does-not-see-like-source, QUAL002: below-quality-floor,
  QUAL003: large-accuracy-loss, RT001: unsupported-family, RT002: tokenizer-newer-than-runtime, RT003: unknown-family,
  RT004: graph-newer-than-runtime, RUN001: does-not-load, RUN002: generation-fails, RUN003: not-a-number,
  RUN004: image-is-ignored, RUN005: not-run-on-target, RUN006: differs-from-cpu, RUN007: warm-cache-differs,
  RUN008: near-fp16-limit, SET001: risky-gpu-setting, SET002: cache-inside-model, SET003: misplaced-npu-length,
  SET004: bad-server-graph, SHAPE001: wrong-port, SHAPE002: width-mismatch, SHAPE003: vocabulary-mismatch,
  SHAPE004: config-mismatch, SHAPE005: preprocessing-mismatch, SHAPE006: static-graph-mismatch,
  SHAPE007: silent-default, SHAPE008: preprocessor-copies-differ, STATIC001: incomplete-static-set,
  STATIC002: static-graph-is-foreign, STATIC003: static-graph-is-dynamic, STATIC004: static-shape-mismatch,
  TOK001: tokenizer-does-not-load, TOK002: tokenizer-ir-differs, TOK003: detokenizer-ir-differs,
  TOK004: id-past-embedding-table, TOK005: placeholder-is-not-a-token, TOK006: placeholder-id-mismatch,
  TOK007: missing-stop-token, TOK008: tokenizer-truncates, TOK009: start-token-differs,
  TOK010: detokenizer-has-other-special-tokens}
