<!DOCTYPE qgis>
<qgis version="3.34.0" styleCategories="Symbology|Labeling" labelsEnabled="0">
  <renderer-v2 type="RuleRenderer">
    <rules>
      <rule symbol="0" label="Flight" filter="kind = 'flight'"/>
      <rule symbol="1" label="Run" filter="kind = 'run'"/>
    </rules>
    <symbols>
      <symbol name="0" type="fill"><layer class="SimpleFill" pass="0"><prop k="color" v="136,170,204,28"/><prop k="outline_color" v="#88aacc"/><prop k="outline_width" v="0.25"/><prop k="outline_style" v="dash"/></layer></symbol>
      <symbol name="1" type="fill"><layer class="SimpleFill" pass="0"><prop k="color" v="153,153,153,28"/><prop k="outline_color" v="#999999"/><prop k="outline_width" v="0.25"/><prop k="outline_style" v="solid"/></layer></symbol>
    </symbols>
  </renderer-v2>
</qgis>
