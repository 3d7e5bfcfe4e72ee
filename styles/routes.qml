<!DOCTYPE qgis>
<qgis version="3.34.0" styleCategories="Symbology|Labeling" labelsEnabled="0">
  <renderer-v2 type="RuleRenderer">
    <rules>
      <rule symbol="0" label="Route axis" filter="track IS NULL"/>
      <rule symbol="1" label="Track" filter="track IS NOT NULL"/>
    </rules>
    <symbols>
      <symbol name="0" type="line"><layer class="SimpleLine" pass="0"><prop k="line_color" v="#777777"/><prop k="line_width" v="0.25"/><prop k="use_custom_dash" v="1"/><prop k="customdash" v="4;1;0.6;1"/></layer></symbol>
      <symbol name="1" type="line"><layer class="SimpleLine" pass="0"><prop k="line_color" v="#aaaaaa"/><prop k="line_width" v="0.4"/></layer></symbol>
    </symbols>
  </renderer-v2>
</qgis>
