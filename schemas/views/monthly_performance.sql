-- The serving model on held-out stays, by hospital and UTC month of the prediction. `low` and `high` are the AUROC's
-- 95% interval, which allows for repeated predictions of one patient. With too few cases there is only a `note`.

WITH judged AS (
    SELECT task, target, site, hospital, date_trunc('month', time::TIMESTAMP)::DATE AS month, patient_id, score,
        value::TINYINT AS label
    FROM (FROM predictions WHERE mode = 'retrospective' AND split IN ('test', 'external'))
    SEMI JOIN serving_models USING (task, site, version, model)
    JOIN labels USING (task, site, encounter_id, time, target)
    JOIN encounters USING (site, encounter_id)
    WHERE value IS NOT NULL
), placed AS (
    -- How many rows of the other class a row is rightly ordered against, with ties as halves.
    SELECT *, CASE label
        WHEN 1 THEN sum(1 - label) OVER up_to - sum(1 - label) OVER ties / 2
        ELSE sum(label) OVER whole - sum(label) OVER up_to + sum(label) OVER ties / 2 END AS wins
    FROM judged
    WINDOW ordered AS (PARTITION BY task, target, site, hospital, month ORDER BY score),
        up_to AS (ordered RANGE UNBOUNDED PRECEDING),
        ties AS (ordered RANGE BETWEEN CURRENT ROW AND CURRENT ROW),
        whole AS (ordered RANGE BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
), patients AS (
    SELECT task, target, site, hospital, month, patient_id, sum(label) AS cases, sum(1 - label) AS controls,
        sum(wins) AS wins, sum(score) AS scores
    FROM placed GROUP BY ALL
), shares AS (
    SELECT *, sum(cases) OVER whole AS all_cases, sum(controls) OVER whole AS all_controls,
        sum(wins) OVER whole / nullif(2 * all_cases * all_controls, 0) AS area
    FROM patients WINDOW whole AS (PARTITION BY task, target, site, hospital, month)
), months AS (
    -- DeLong's variance, with each patient's rows summed first (Obuchowski 1997).
    SELECT task, target, site, hospital, month, sum(cases + controls)::BIGINT AS n, sum(cases)::BIGINT AS positives,
        count(*) AS patients, sum(scores) / n AS mean_score, any_value(area) AS auc,
        sqrt(sum((wins / all_cases / all_controls - area * (cases / all_cases + controls / all_controls)) ^ 2)) AS se,
        least(count_if(cases > 0), count_if(controls > 0)) >= (
            SELECT (arg_max(settings, start_time) ->> '$.evaluation.min_events')::INT FROM runs) AS enough
    FROM shares GROUP BY task, target, site, hospital, month
)
SELECT task, target, site, hospital, month, n, positives, patients, mean_score, if(enough, auc, NULL) AS auroc,
    1 / (1 + (1 - auroc) / nullif(auroc, 0) * exp(1.96 * se / nullif(auroc * (1 - auroc), 0))) AS low,
    1 / (1 + (1 - auroc) / nullif(auroc, 0) / exp(1.96 * se / nullif(auroc * (1 - auroc), 0))) AS high,
    if(enough, NULL, 'not enough data') AS note
FROM months
